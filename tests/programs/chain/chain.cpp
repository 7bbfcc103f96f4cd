#include <pybind11/pybind11.h>

namespace chain {

int apply(const pybind11::function& callback, int value) {
    int doubled = value * 2;                      // @apply
    pybind11::object result = callback(doubled);  // @apply_call
    return result.cast<int>();
}

}  // namespace chain

PYBIND11_MODULE(chain, module) { module.def("apply", &chain::apply); }
