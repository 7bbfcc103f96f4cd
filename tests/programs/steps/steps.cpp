#include <Python.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

int triple(int value) {
    int result = value * 3;  // @triple
    return result;
}

struct Kernel {
    virtual int run(int value) {
        return value + 1;  // @kernel
    }
};

PyObject* library_calls(PyObject*, PyObject*) {
    std::vector<int> numbers{2, 1};
    std::function<int(int)> function = triple;
    auto kernel = std::make_shared<Kernel>();
    auto less = [](int left, int right) {
        return left < right;  // @less
    };
    numbers.push_back(3);                             // @push
    int tripled = function(numbers.back());           // @function
    int ran = kernel->run(tripled);                   // @virtual
    std::sort(numbers.begin(), numbers.end(), less);  // @sort
    return PyLong_FromLong(ran + numbers.front());    // @sorted
}

void refuse() {
    throw std::runtime_error("refused");  // @throw
}

PyObject* recover(PyObject*, PyObject*) {
    int code = 0;
    try {
        refuse();  // @try
        code = 1;
    } catch (const std::exception&) {  // @catch
        code = 2;                      // @handler
    }
    return PyLong_FromLong(code);
}

long factorial(long n) {
    if (n < 2) return 1;
    long below = factorial(n - 1);  // @recurse
    return n * below;               // @multiply
}

PyObject* recurse(PyObject*, PyObject*) { return PyLong_FromLong(factorial(4)); }

static PyMethodDef methods[] = {
    {"library_calls", library_calls, METH_NOARGS, nullptr},
    {"recover", recover, METH_NOARGS, nullptr},
    {"recurse", recurse, METH_NOARGS, nullptr},
    {},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "steps", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_steps() { return PyModule_Create(&module); }
