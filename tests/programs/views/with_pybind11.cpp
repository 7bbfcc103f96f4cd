#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "animals.h"

namespace py = pybind11;

struct Holder {
    py::object held;
    int extra;
};

__attribute__((noinline)) void look(py::object object, py::handle handle, const py::dict& table,
                                    py::array_t<float> array) {
    py::object empty;
    Holder holder{object, 6};
    sink = holder.extra;  // @look
    sink = handle.ref_count() + table.size() + array.size();
}

PYBIND11_MODULE(animals, module) {
    py::class_<zoo::Animal>(module, "Animal").def(py::init<>()).def("legs", &zoo::Animal::legs);
    py::class_<zoo::Pen<long>>(module, "Pen").def(py::init<>());
    module.def("adopt", &zoo::adopt).def("look", &look);
}
