// Lines with several calls, and lines to jump between.
#include <Python.h>

namespace aims {

long inner(long x) {
    return x + 1;  // @inner
}

static long outer(long x) {
    return x * 3;  // @outer
}

long (*chosen)(long) = inner;

PyObject* twice(PyObject*, PyObject* argument) {
    long n = PyLong_AsLong(argument);  // @twice
    return PyLong_FromLong(2 * n);
}

PyObject* chain(PyObject*, PyObject* argument) {
    long n = PyLong_AsLong(argument);
    n = outer(inner(inner(n)));             // @nested
    n = chosen(outer(n));                   // @pointer
    return PyLong_FromLong(outer(n));  // @library
}

PyObject* trail(PyObject*, PyObject* list) {  // @head
    long sum = 0;                             // @first
    sum += 1;                                 // @one
    sum += 10;                                // @ten
    sum += 100;                               // @hundred
    PyList_Append(list, PyLong_FromLong(sum));
    Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"twice", twice, METH_O, nullptr},
    {"chain", chain, METH_O, nullptr},
    {"trail", trail, METH_O, nullptr},
    {},
};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "aims_native", nullptr, -1, methods};

}  // namespace aims

PyMODINIT_FUNC PyInit_aims_native() {
    return PyModule_Create(&aims::module);
}
