#include <pybind11/functional.h>
#include <pybind11/pybind11.h>

#include <functional>

namespace integrate {

// The area under a curve, estimated from its height at the middle of the interval.
double midpoint(const std::function<double(double)>& curve, double low, double high) {
    double middle = (low + high) / 2;
    double height = curve(middle);
    return height * (high - low);
}

}  // namespace integrate

PYBIND11_MODULE(integrate, module) { module.def("midpoint", &integrate::midpoint); }
