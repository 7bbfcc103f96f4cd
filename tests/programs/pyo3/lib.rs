use pyo3::prelude::*;
use pyo3::types::PyList;

struct Length(i64);

impl<'a> FromPyObject<'a> for Length {
    fn extract(object: &'a PyAny) -> PyResult<Self> {
        Ok(Length(object.extract()?))
    }
}

#[pyfunction]
fn area(width: i64, height: Length) -> i64 {
    let result = width * height.0; // @area
    result
}

#[pyfunction]
fn gather(py: Python, held: Py<PyAny>, borrowed: &PyList, numbers: Vec<f64>, text: String) -> usize {
    let all: Vec<PyObject> = borrowed.iter().map(|item| item.into()).collect();
    let words = vec![text.clone(), String::new()];
    let counter = Py::new(py, Counter { count: 3 }).unwrap();
    let (some, none): (Option<PyObject>, Option<PyObject>) = (Some(held.clone_ref(py)), None);
    all.len() + words.len() + numbers.len() + usize::from(some.is_some() || none.is_some() || counter.is_none(py)) // @gather
}

#[pyclass]
struct Counter {
    #[pyo3(get)]
    count: i64,
}

#[pymethods]
impl Counter {
    #[new]
    fn new(start: i64) -> Self {
        let count = start.abs(); // @new
        Counter { count }
    }

    fn add(&mut self, amount: i64) {
        self.count += amount; // @add
    }

    fn __len__(&self) -> usize {
        self.count as usize // @len
    }
}

#[pymodule]
fn shapes(_: Python, module: &PyModule) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(area, module)?)?;
    module.add_function(wrap_pyfunction!(gather, module)?)?;
    module.add_class::<Counter>()
}
