// An extension that is imported and never called.
#include <Python.h>

static PyObject* never(PyObject*, PyObject*) {
    return PyLong_FromLong(1);  // @never
}

static PyMethodDef methods[] = {{"never", never, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "idle", nullptr, 0, methods};

PyMODINIT_FUNC PyInit_idle() {
    return PyModuleDef_Init(&definition);
}
