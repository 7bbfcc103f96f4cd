// A pybind11 extension that throws, swallows and wraps exceptions.
#include <pybind11/pybind11.h>

#include <future>
#include <stdexcept>
#include <vector>

namespace py = pybind11;

namespace shop {

struct Tagged {
    virtual ~Tagged() = default;
    int tag = 0;
};
struct SoldOut : Tagged, std::runtime_error {
    using std::runtime_error::runtime_error;
};

int pick(int index) {
    std::vector<int> shelf{1, 2, 3};
    return shelf.at(index);  // @pick
}

void buy(int count) {
    if (count > 2) throw SoldOut("only 2 left");  // @buy
}

void swallow() {
    try {
        throw std::logic_error("swallowed");  // @swallow
    } catch (const std::exception&) {
    }
}

struct Tidy {
    ~Tidy() { swallow(); }
};

void buy_and_tidy() {
    Tidy tidy;
    buy(3);
}

void wrap() {
    try {
        buy(3);
    } catch (const SoldOut&) {
        throw std::invalid_argument("wrapped");  // @wrap
    }
}

void on_worker() { std::async(std::launch::async, buy, 3).get(); }

// Raises in Python what `buy` would, with no throw behind it.
void imitate() {
    auto kept = std::async(std::launch::deferred, buy, 3);
    kept.wait();
    swallow();
    PyErr_SetString(PyExc_RuntimeError, "only 2 left");
    swallow();
}

PyObject* plain_imitate(PyObject*, PyObject*) {
    imitate();
    return nullptr;
}

PyMethodDef imitation = {"imitate", plain_imitate, METH_NOARGS, nullptr};

struct Shelf {
    std::vector<int> items{1, 2};
};

}  // namespace shop

PYBIND11_MODULE(errors, module) {
    module.def("pick", shop::pick);
    module.def("buy", shop::buy);
    module.def("swallow", shop::swallow);
    module.def("buy_and_tidy", shop::buy_and_tidy);
    module.def("wrap", shop::wrap);
    module.def("on_worker", shop::on_worker);
    module.def("relay", [](py::function callback) { callback(); });
    module.add_object("imitate", PyCFunction_New(&shop::imitation, nullptr));
    py::class_<shop::Shelf>(module, "Shelf").def(py::init()).def("__iter__", [](shop::Shelf& shelf) {
        return py::make_iterator(shelf.items.begin(), shelf.items.end());
    }, py::keep_alive<0, 1>());
}
