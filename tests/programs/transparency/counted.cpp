// A class of the C API, whose struct the debugger can show.
#include <Python.h>

struct CounterObject {
    PyObject_HEAD
    long ticks;
};

static PyObject* tick(PyObject* self, PyObject*) {
    CounterObject* counter = reinterpret_cast<CounterObject*>(self);
    return PyLong_FromLong(++counter->ticks);
}

static PyMethodDef methods[] = {{"tick", tick, METH_NOARGS, nullptr}, {}};
static PyType_Slot slots[] = {{Py_tp_methods, methods}, {}};
static PyType_Spec spec = {"counted.Counter", sizeof(CounterObject), 0, Py_TPFLAGS_DEFAULT, slots};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "counted"};

PyMODINIT_FUNC PyInit_counted() {
    PyObject* module = PyModule_Create(&definition);
    PyModule_AddObject(module, "Counter", PyType_FromSpec(&spec));
    return module;
}
