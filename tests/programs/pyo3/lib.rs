use pyo3::prelude::*;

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
    module.add_class::<Counter>()
}
