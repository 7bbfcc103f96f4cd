#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "shapes.h"

namespace py = pybind11;

struct PyShape : Shape {
    int area(int side) override { PYBIND11_OVERRIDE_PURE(int, Shape, area, side); }  // @trampoline
};

PYBIND11_MODULE(shapes, module) {
    sink = 0;  // @import
    module.def("scale", &scale).def("apply", &apply).def("measure", &measure);
    module.def("count", &count).def("fail", &fail);
    module.def("negate", [](int value) {
        sink = value;  // @lambda
        return -value;
    });
    py::class_<Counter>(module, "Counter")
        .def(py::init<int>())
        .def("add", &Counter::add)
        .def_property_readonly("total", &Counter::total)
        .def("__add__", &Counter::operator+)
        .def("__getitem__", &Counter::at)
        .def("__iter__", &Counter::iterate, py::return_value_policy::reference)
        .def("__next__", &Counter::next);
    py::class_<Shape, PyShape>(module, "Shape").def(py::init<>());
}
