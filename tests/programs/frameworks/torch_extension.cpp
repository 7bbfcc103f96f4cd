#include <ATen/core/Tensor.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

static volatile long sink;

at::Tensor scale(const at::Tensor& input, int64_t factor) {
    sink = factor;  // @scale
    return input.mul(factor);
}

int apply(const pybind11::function& callback, int value) {
    sink = value;                              // @apply
    int result = callback(value).cast<int>();  // @apply_call
    sink = result;                             // @apply_after
    return result + 1;
}

TORCH_LIBRARY(story, library) { library.def("scale", &scale); }

PYBIND11_MODULE(torch_extension, module) { module.def("scale", &scale).def("apply", &apply); }
