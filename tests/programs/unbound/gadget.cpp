#include <Python.h>

namespace gadget {

__attribute__((noinline)) static long triple(long value) {
    long tripled = value * 3;  // @triple
    return tripled;
}

static PyObject* run(PyObject*, PyObject* argument) { return PyLong_FromLong(triple(PyLong_AsLong(argument))); }

static PyMethodDef methods[] = {{"run", run, METH_O, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "gadget", nullptr, -1, methods};

// Exported, so that a stripped build still shows the namespace.
int version() { return 1; }

}  // namespace gadget

PyMODINIT_FUNC PyInit_gadget() { return PyModule_Create(&gadget::module); }

// @after_the_code
