#include <Python.h>

static volatile long sink;

struct Counter {
    PyObject_HEAD
    long total;
};

static long& total_of(PyObject* self) { return reinterpret_cast<Counter*>(self)->total; }

static PyObject* scale(PyObject*, PyObject* const* args, Py_ssize_t count) {
    sink = count;  // @function
    return PyNumber_Multiply(args[0], args[1]);
}

static PyObject* apply(PyObject*, PyObject* const* args, Py_ssize_t count) {
    sink = count;                                              // @apply
    PyObject* result = PyObject_CallOneArg(args[0], args[1]);  // @apply_call
    sink = 0;                                                  // @apply_after
    return result ? PyLong_FromLong(PyLong_AsLong(result) + 1) : nullptr;
}

static int construct(PyObject* self, PyObject* args, PyObject*) {
    sink = 1;  // @constructor
    return PyArg_ParseTuple(args, "l", &total_of(self)) ? 0 : -1;
}

static PyObject* add(PyObject* self, PyObject* amount) {
    sink = 2;  // @method
    return PyLong_FromLong(total_of(self) += PyLong_AsLong(amount));
}

static PyObject* total(PyObject* self, void*) {
    sink = 3;  // @property
    return PyLong_FromLong(total_of(self));
}

static PyObject* plus(PyObject* self, PyObject* other) {
    sink = 4;  // @plus
    return PyLong_FromLong(total_of(self) + total_of(other));
}

static PyObject* at(PyObject* self, Py_ssize_t index) {
    sink = index;  // @index
    return PyLong_FromLong(total_of(self) + index);
}

static PyObject* iterate(PyObject* self) {
    sink = 5;  // @iter
    return Py_NewRef(self);
}

static PyObject* next(PyObject* self) {
    sink = 6;  // @next
    return PyLong_FromLong(++total_of(self));
}

static PyMethodDef counter_methods[] = {{"add", add, METH_O, nullptr}, {}};
static PyGetSetDef counter_properties[] = {{"total", total, nullptr, nullptr, nullptr}, {}};
static PyType_Slot slots[] = {
    {Py_tp_init, (void*)construct}, {Py_tp_methods, counter_methods}, {Py_tp_getset, counter_properties},
    {Py_nb_add, (void*)plus},       {Py_sq_item, (void*)at},          {Py_tp_iter, (void*)iterate},
    {Py_tp_iternext, (void*)next},  {},
};
static PyType_Spec spec = {"shapes.Counter", sizeof(Counter), 0, Py_TPFLAGS_DEFAULT, slots};
static PyMethodDef methods[] = {
    {"scale", (PyCFunction)scale, METH_FASTCALL, nullptr},
    {"apply", (PyCFunction)apply, METH_FASTCALL, nullptr},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "shapes", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_shapes() {
    sink = 7;  // @import
    PyObject* module = PyModule_Create(&definition);
    PyModule_AddObject(module, "Counter", PyType_FromSpec(&spec));
    return module;
}
