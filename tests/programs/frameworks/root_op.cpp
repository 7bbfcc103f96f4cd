#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cmath>

static at::Tensor root(const at::Tensor& x) {
    at::Tensor out = x.clone();
    float* data = out.data_ptr<float>();
    at::parallel_for(0, x.numel(), 1, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at) data[at] = std::sqrt(data[at]);  // @root
    });
    return out;  // @return
}

TORCH_LIBRARY(demo, library) { library.def("root", root); }
