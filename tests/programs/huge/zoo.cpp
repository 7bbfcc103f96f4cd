#include "zoo.h"

#include <Python.h>

namespace zoo {

thread_local long meals;

long feed(Animal* animal, Keeper* keeper, long apples) {
    long left = apples - ++meals;  // @feed
    return left;                   // @feed_return
}

PyObject* visit(PyObject*, PyObject*) {
    return PyLong_FromLong(feed(adopt(), hire(), 3 + adopt()->pairs()));  // @visit
}

PyMethodDef methods[] = {{"visit", visit, METH_NOARGS, nullptr}, {}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "zoo", nullptr, -1, methods};

}  // namespace zoo

PyMODINIT_FUNC PyInit_zoo() { return PyModule_Create(&zoo::module); }
