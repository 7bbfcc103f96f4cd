#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <Python.h>
#include <numpy/ndarraytypes.h>
#include <numpy/ufuncobject.h>

static volatile long sink;

// Both loops are only ever given one element.
static void scale(char** args, const npy_intp* dimensions, const npy_intp*, void*) {
    sink = dimensions[0];  // @function
    *(long*)args[2] = *(long*)args[0] * *(long*)args[1];
}

static void apply(char** args, const npy_intp* dimensions, const npy_intp*, void*) {
    sink = dimensions[0];                                                                // @apply
    PyObject* result = PyObject_CallOneArg(*(PyObject**)args[0], *(PyObject**)args[1]);  // @apply_call
    sink = 0;                                                                            // @apply_after
    *(PyObject**)args[2] = PyLong_FromLong(PyLong_AsLong(result) + 1);
}

static PyUFuncGenericFunction loops[] = {scale, apply};
static char types[][3] = {{NPY_LONG, NPY_LONG, NPY_LONG}, {NPY_OBJECT, NPY_OBJECT, NPY_OBJECT}};
static const char* names[] = {"scale", "apply"};
static void* data[] = {nullptr};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "shapes", nullptr, -1, nullptr};

PyMODINIT_FUNC PyInit_shapes() {
    import_umath();
    PyObject* module = PyModule_Create(&definition);
    for (int i = 0; i < 2; ++i) {
        PyObject* ufunc = PyUFunc_FromFuncAndData(&loops[i], data, types[i], 1, 2, 1, PyUFunc_None, names[i], "", 0);
        PyModule_AddObject(module, names[i], ufunc);
    }
    return module;
}
