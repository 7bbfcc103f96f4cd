#include <pybind11/pybind11.h>

struct Length {
    long value;
};

long checked(long value) {
    return value < 0 ? 0 : value;  // @checked
}

template <>
struct pybind11::detail::type_caster<Length> {
    PYBIND11_TYPE_CASTER(Length, const_name("Length"));

    bool load(handle source, bool) {
        value.value = checked(PyLong_AsLong(source.ptr()));  // @load
        return true;
    }
};

long area(Length side) {
    return side.value * side.value;  // @area
}

struct Guard {
    Guard() {
        entered = true;  // @guard
    }
    bool entered;
};

PYBIND11_MODULE(converted, module) {
    module.def("area", area);
    module.def("guarded_area", area, pybind11::call_guard<Guard>());
}
