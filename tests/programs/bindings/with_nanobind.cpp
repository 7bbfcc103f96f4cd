#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/vector.h>
#include <nanobind/trampoline.h>

#include "shapes.h"

namespace nb = nanobind;

struct PyShape : Shape {
    NB_TRAMPOLINE(Shape, 1);
    int area(int side) override { NB_OVERRIDE_PURE(area, side); }  // @trampoline
};

NB_MODULE(shapes, module) {
    sink = 0;  // @import
    module.def("scale", &scale).def("apply", &apply).def("measure", &measure);
    module.def("count", &count).def("fail", &fail);
    module.def("negate", [](int value) {
        sink = value;  // @lambda
        return -value;
    });
    nb::class_<Counter>(module, "Counter")
        .def(nb::init<int>())
        .def("add", &Counter::add)
        .def_prop_ro("total", &Counter::total)
        .def("__add__", &Counter::operator+)
        .def("__getitem__", &Counter::at)
        .def("__iter__", &Counter::iterate, nb::rv_policy::reference)
        .def("__next__", &Counter::next);
    nb::class_<Shape, PyShape>(module, "Shape").def(nb::init<>());
}
