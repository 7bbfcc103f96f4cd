#include <pybind11/pybind11.h>

#include <numeric>
#include <vector>

namespace py = pybind11;

int add(int left, int right) {
    int sum = left + right;  // @add
    return sum;              // @added
}

int negate(int value) { return -value; }

int straight(int total) {
    total += 1;  // @steps
    total += 2;
    total += 3;
    total += 4;
    total += 5;
    total += 6;
    total += 7;
    total += 8;
    total += 9;
    total += 10;
    total += 11;
    total += 12;
    total += 13;
    total += 14;
    total += 15;
    total += 16;
    total += 17;
    total += 18;
    total += 19;
    total += 20;
    total += 21;
    return total;
}

int descend(int frames, PyObject* then) {
    if (frames > 1) return descend(frames - 1, then) + 1;
    return py::handle(then)().cast<int>();
}

int fill(int size) {
    std::vector<int> items(size);
    std::iota(items.begin(), items.end(), 0);
    return items.back();  // @filled
}

long spin(int size) {
    long total = 0;
    for (int index = 0; index < size; ++index) {
        total += index;  // @hot
    }
    return total;
}

PYBIND11_MODULE(small, module) {
    module.def("add", &add);
    module.def("negate", &negate);
    module.def("straight", &straight);
    module.def("descend", [](int frames, py::function then) { return descend(frames, then.ptr()); });
    module.def("fill", &fill);
    module.def("spin", &spin);
}
