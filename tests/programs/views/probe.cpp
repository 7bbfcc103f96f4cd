// Places to stop at, each with the interpreter in a different state.
#include <Python.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <string>

static volatile long sink;

typedef struct {
    PyObject_HEAD
    long* level;
    PyObject* label;
} Gadget_t;

static int gadget_init(Gadget_t* self, PyObject* args, PyObject*) {
    sink = 0;  // @half_built
    self->level = new long(5);
    self->label = Py_NewRef(PyTuple_GET_ITEM(args, 0));
    return 0;
}

static PyObject* gadget_repr(Gadget_t* self) { return PyUnicode_FromFormat("Gadget(%ld)", *self->level); }

static PyObject* gadget_level(Gadget_t* self) {
    return PyLong_FromLong(*self->level);  // @level
}

static PyObject* hold(PyObject*, PyObject* item) {
    int count = 3;
    std::string word = "héllo";
    struct { int x; } point{1};
    sink = count + point.x;  // @hold
    Py_RETURN_NONE;
}

static PyObject* released(PyObject*, PyObject* item) {
    Py_BEGIN_ALLOW_THREADS
    sink = 1;  // @released
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

// Long enough for every other thread to have asked for the GIL.
static PyObject* hog(PyObject*, PyObject* item) {
    auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(PyFloat_AsDouble(item));
    while (std::chrono::steady_clock::now() < end) sink = 0;
    sink = 2;  // @hogged
    Py_RETURN_NONE;
}

static PyObject* pending(PyObject*, PyObject* item) {
    Py_ssize_t before = Py_REFCNT(item);
    PyErr_SetString(PyExc_KeyError, "kept");
    errno = EDOM;
    sink = 3;  // @pending
    int error = errno, is_kept = PyErr_ExceptionMatches(PyExc_KeyError);
    PyErr_Clear();
    return Py_BuildValue("(iin)", error == EDOM, is_kept, Py_REFCNT(item) - before);
}

static PyObject* broken(PyObject*, PyObject*) {
    PyObject* null = nullptr;
    PyObject* wild = reinterpret_cast<PyObject*>(0x1230);
    PyObject* half = PyTuple_New(2);
    PyTuple_SET_ITEM(half, 0, PyLong_FromLong(1));
    PyListObject* list = reinterpret_cast<PyListObject*>(Py_BuildValue("[is]", 1, "two"));
    PyTypeObject* type = Py_TYPE(half);
    PyObject* dangling = PyBytes_FromStringAndSize(nullptr, 333);
    Py_DECREF(dangling);
    sink = !null + !wild + !list + !type;  // @broken
    PyTuple_SET_ITEM(half, 1, PyLong_FromLong(2));
    return half;
}

static PyObject* fault(PyObject*, PyObject* item) {
    sink = *static_cast<volatile long*>(nullptr);  // @fault
    Py_RETURN_NONE;
}

static PyObject* spin(PyObject*, PyObject*) {
    for (;;) sink = 4;
}

static volatile bool has_waiter, has_holder;

// These two meet with one thread outside the GIL and the other holding it.
static PyObject* wait_for_holder(PyObject*, PyObject* item) {
    Py_BEGIN_ALLOW_THREADS
    has_waiter = true;
    while (!has_holder) sink = 0;
    has_waiter = false;  // @beside_holder
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject* be_holder(PyObject*, PyObject*) {
    Py_BEGIN_ALLOW_THREADS
    while (!has_waiter) sink = 0;
    Py_END_ALLOW_THREADS
    has_holder = true;
    while (has_waiter) sink = 0;
    Py_RETURN_NONE;
}

static PyObject* allocate(PyObject*, PyObject* item) {
    void* volatile block = nullptr;
    block = std::calloc(4321, 1);  // @allocate
    std::free(block);
    Py_RETURN_NONE;
}

static PyType_Slot slots[] = {
    {Py_tp_init, (void*)gadget_init}, {Py_tp_repr, (void*)gadget_repr}, {Py_nb_int, (void*)gadget_level}, {}};
static PyType_Spec spec = {"probe.Gadget", sizeof(Gadget_t), 0, Py_TPFLAGS_BASETYPE, slots};
static PyMethodDef methods[] = {
    {"hold", hold, METH_O, nullptr},
    {"released", released, METH_O, nullptr},
    {"hog", hog, METH_O, nullptr},
    {"pending", pending, METH_O, nullptr},
    {"broken", broken, METH_NOARGS, nullptr},
    {"fault", fault, METH_O, nullptr},
    {"spin", spin, METH_NOARGS, nullptr},
    {"wait_for_holder", wait_for_holder, METH_O, nullptr},
    {"be_holder", be_holder, METH_NOARGS, nullptr},
    {"allocate", allocate, METH_O, nullptr},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "probe", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_probe() {
    PyObject* module = PyModule_Create(&definition);
    PyModule_AddObject(module, "Gadget", PyType_FromSpec(&spec));
    return module;
}
