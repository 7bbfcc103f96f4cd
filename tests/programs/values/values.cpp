#include <Python.h>

#include <map>
#include <numeric>
#include <string>
#include <vector>

struct Point {
    int x;
    double y;
};

PyObject* inspect(PyObject*, PyObject* callback) {
    int count = 3;
    std::string text = "héllo";
    Point point{4, 2.5};
    Point* pointer = &point;
    std::vector<std::string> words{"one", "two"};
    std::map<std::string, int> ages{{"ada", 36}, {"alan", 41}};
    std::vector<int> many(100000);
    std::iota(many.begin(), many.end(), 0);
    Py_XDECREF(PyObject_CallNoArgs(callback));         // @ready
    return Py_BuildValue("(ii)", count, pointer->x);  // @return
}

static PyMethodDef methods[] = {{"inspect", inspect, METH_O, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "values", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_values() { return PyModule_Create(&module); }
