#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/object_ptr.h>

#include <cstring>
#include <vector>

static volatile long sink;

static void look(const at::Tensor& first, at::IntArrayRef sizes, at::TensorList all, PyObject* given) {
    at::Tensor undefined;
    at::Tensor doubled = first.mul(2);
    THPObjectPtr owned(PyUnicode_FromString("owned"));
    c10::Scalar whole(7), real(2.5), truth(true), complex(c10::complex<double>(1, -2));
    c10::IValue none, number(int64_t{-3}), fraction(0.25), flag(false), text("héllo"), boxed(first);
    c10::IValue list(std::vector<int64_t>{4, 5, 6});
    c10::IValue tuple(c10::ivalue::Tuple::create(c10::IValue(1), c10::IValue("two")));
    auto accessor = first.accessor<float, 2>();
    auto packed = first.packed_accessor32<float, 2>();
    c10::Half half(1.5f);
    c10::BFloat16 brain(-2.5f);
    c10::SymInt symbolic = first.sym_size(0);
    c10::SymIntArrayRef symbolic_sizes = first.sym_sizes();
    c10::List<int64_t> numbers({4, 5});
    std::vector<at::Tensor> both{first, doubled};
    std::optional<at::Tensor> maybe = first, nothing;
    struct { at::Tensor weight; } layer{first};
    // The first words of a real one, and then what no release of PyTorch would have there.
    alignas(16) char odd_bytes[256];
    std::memset(odd_bytes, 0x11, sizeof odd_bytes);
    std::memcpy(odd_bytes, static_cast<const void*>(first.unsafeGetTensorImpl()), 24);
    void* odd_pointer = odd_bytes;
    const at::Tensor& odd = *reinterpret_cast<at::Tensor*>(&odd_pointer);
    sink = first.use_count();  // @look
}

static PyObject* inspect(PyObject*, PyObject* list) {
    std::vector<at::Tensor> tensors;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(list); ++index) {
        tensors.push_back(THPVariable_Unpack(PyList_GET_ITEM(list, index)));
    }
    at::Tensor first = tensors[0], leaf = first.detach().requires_grad_();
    leaf.register_hook([](const at::Tensor&) {
        sink = 1;  // @hook
    });
    if (tensors.size() > 1) {
        Py_BEGIN_ALLOW_THREADS;
        leaf.sum().backward();
        Py_END_ALLOW_THREADS;
    }
    look(tensors[0], tensors[0].sizes(), tensors, PyList_GET_ITEM(list, 0));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"inspect", inspect, METH_O, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tensors", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_tensors() { return PyModule_Create(&module); }
