#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "animals.h"

namespace nb = nanobind;

struct Holder {
    nb::object held;
    int extra;
};

__attribute__((noinline)) void look(nb::object object, nb::handle handle, const nb::dict& table,
                                    nb::ndarray<float> array) {
    nb::object empty;
    Holder holder{object, 6};
    sink = holder.extra;  // @look
    sink = Py_REFCNT(handle.ptr()) + table.size() + array.size();
}

NB_MODULE(animals, module) {
    nb::class_<zoo::Animal>(module, "Animal").def(nb::init<>()).def("legs", &zoo::Animal::legs);
    nb::class_<zoo::Pen<long>>(module, "Pen").def(nb::init<>());
    module.def("adopt", &zoo::adopt, nb::rv_policy::reference).def("look", &look);
}
