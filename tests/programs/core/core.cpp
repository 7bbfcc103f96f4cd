// A plain C API module for the tests of breakpoints, stacks and run control.
#include <Python.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

namespace demo {

int seed() {
    return getpid() > 0;  // @seed
}

int seeded = seed();

struct Doubler {
    long twice(long value) const {
        long doubled = value * 2;  // @twice
        return doubled;            // @twice_return
    }  // @twice_end
};

PyObject* compute(PyObject*, PyObject* argument) {
    long n = PyLong_AsLong(argument);   // @compute
    long doubled = Doubler().twice(n);  // @compute_call
    long result = doubled + 1;          // @compute_sum
    return PyLong_FromLong(result);     // @compute_return
}  // @compute_end

PyObject* apply(PyObject*, PyObject* args) {
    PyObject* callback = PyTuple_GetItem(args, 0);  // @apply
    long level = PyLong_AsLong(PyTuple_GetItem(args, 1));
    PyObject* result = PyObject_CallFunction(callback, "l", level);  // @apply_call
    return result;                                                   // @apply_return
}  // @apply_end

void await_byte(int fd, const char* announcement) {
    dprintf(STDOUT_FILENO, "%s\n", announcement);
    char byte;
    while (read(fd, &byte, 1) < 0) {
    }
}

PyObject* block(PyObject*, PyObject* argument) {
    int fd = PyLong_AsLong(argument);
    PyThreadState* state = PyEval_SaveThread();
    await_byte(fd, "blocked without the GIL");  // @block
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

PyObject* block_with_gil(PyObject*, PyObject* argument) {
    await_byte(PyLong_AsLong(argument), "blocked with the GIL");  // @block_with_gil
    Py_RETURN_NONE;
}

void work(int fd) {
    pthread_setname_np(pthread_self(), "native-worker");
    await_byte(fd, "worker waits");            // @work_wait
    dprintf(STDOUT_FILENO, "worker woke\n");  // @work_woke
}

std::thread* worker;

PyObject* start_worker(PyObject*, PyObject* argument) {
    worker = new std::thread(work, PyLong_AsLong(argument));
    Py_RETURN_NONE;
}

PyObject* join_worker(PyObject*, PyObject*) {
    PyThreadState* state = PyEval_SaveThread();
    worker->join();
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

void call_back(PyObject* callback) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallNoArgs(callback));  // @call_back
    PyGILState_Release(state);
}

PyObject* call_from_worker(PyObject*, PyObject* callback) {
    worker = new std::thread(call_back, callback);
    return join_worker(nullptr, nullptr);
}

PyObject* crash(PyObject*, PyObject*) {
    volatile int* nowhere = nullptr;
    *nowhere = 1;  // @crash
    Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"compute", compute, METH_O, nullptr},
    {"apply", apply, METH_VARARGS, nullptr},
    {"block", block, METH_O, nullptr},
    {"block_with_gil", block_with_gil, METH_O, nullptr},
    {"start_worker", start_worker, METH_O, nullptr},
    {"join_worker", join_worker, METH_NOARGS, nullptr},
    {"call_from_worker", call_from_worker, METH_O, nullptr},
    {"crash", crash, METH_NOARGS, nullptr},
    {},
};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "core", nullptr, -1, methods};

}  // namespace demo

PyMODINIT_FUNC PyInit_core() {
    return PyModule_Create(&demo::module);  // @init
}
