#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <dlpack/dlpack.h>
#include <numpy/ndarraytypes.h>

#include <vector>

static volatile long sink;

// Takes a list of arrays, and one of DLPack capsules.
static PyObject* look(PyObject*, PyObject* args) {
    std::vector<PyArrayObject*> arrays;
    std::vector<DLTensor> tensors;
    PyObject *given = PyTuple_GET_ITEM(args, 0), *capsules = PyTuple_GET_ITEM(args, 1);
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(given); ++index) {
        arrays.push_back(reinterpret_cast<PyArrayObject*>(PyList_GET_ITEM(given, index)));
    }
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(capsules); ++index) {
        void* managed = PyCapsule_GetPointer(PyList_GET_ITEM(capsules, index), "dltensor");
        tensors.push_back(static_cast<DLManagedTensor*>(managed)->dl_tensor);
    }
    PyArrayObject* huge = reinterpret_cast<PyArrayObject*>(PyTuple_GET_ITEM(args, 2));
    uint16_t halves[] = {0, 0x3fc0, 0xc020};
    int64_t length = 2;
    DLTensor brain{halves, {kDLCPU, 0}, 1, {kDLBfloat, 16, 1}, &length, nullptr, 2};
    DLTensor remote = brain;
    remote.device = {kDLCUDA, 1};
    DLTensor zeroed{};
    sink = !huge + zeroed.ndim;  // @look
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"look", look, METH_VARARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "arrays", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_arrays() { return PyModule_Create(&definition); }
