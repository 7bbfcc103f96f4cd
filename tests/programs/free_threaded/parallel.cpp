// An extension that needs no GIL.
#include <Python.h>
#include <unistd.h>

#include <mutex>

namespace {

std::mutex mutex;

PyObject* twice(PyObject*, PyObject* argument) {
    long n = PyLong_AsLong(argument);  // @twice
    long result = n * 2;               // @doubling
    return PyLong_FromLong(result);    // @doubled
}

PyObject* once(PyObject*, PyObject* argument) {
    long n = PyLong_AsLong(argument);  // @once
    return PyLong_FromLong(n + 1);     // @once_return
}

PyObject* size_of(PyObject*, PyObject* table) {
    Py_ssize_t size;
    Py_BEGIN_CRITICAL_SECTION(table);
    size = PyDict_GET_SIZE(table);  // @locked
    Py_END_CRITICAL_SECTION();
    return PyLong_FromSsize_t(size);
}

// Stays attached while it waits.
PyObject* lock(PyObject*, PyObject*) {
    mutex.lock();  // @lock
    Py_RETURN_NONE;
}

PyObject* crash(PyObject*, PyObject*) {
    abort();  // @crash
}

PyMethodDef methods[] = {
    {"twice", twice, METH_O, nullptr},      {"once", once, METH_O, nullptr},
    {"size_of", size_of, METH_O, nullptr},  {"lock", lock, METH_NOARGS, nullptr},
    {"crash", crash, METH_NOARGS, nullptr}, {},
};
PyModuleDef_Slot slots[] = {{Py_mod_gil, Py_MOD_GIL_NOT_USED}, {}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "parallel", nullptr, 0, methods, slots};

}  // namespace

PyMODINIT_FUNC PyInit_parallel() {
    return PyModuleDef_Init(&module);
}
