// Each function starts with a volatile store, so that its first statement survives optimisation.
#include "shapes.h"

#include <stdexcept>

volatile int sink;

int scale(int value, int factor) {
    sink = value;  // @function
    return value * factor;
}

Counter::Counter(int start) {
    sink = start;  // @constructor
    total_ = start;
}

int Counter::add(int amount) {
    sink = amount;  // @method
    return total_ += amount;
}

int Counter::total() const {
    sink = 1;  // @property
    return total_;
}

int Counter::operator+(const Counter& other) const {
    sink = 2;  // @plus
    return total_ + other.total_;
}

int Counter::at(int index) const {
    sink = index;  // @index
    return total_ + index;
}

Counter& Counter::iterate() {
    sink = 3;  // @iter
    return *this;
}

int Counter::next() {
    sink = 4;  // @next
    return ++total_;
}

int measure(Shape& shape, int value) {
    sink = value;                    // @measure
    int result = shape.area(value);  // @measure_call
    sink = result;                   // @measure_after
    return result + 1;
}

int apply(const std::function<int(int)>& callback, int value) {
    sink = value;                  // @apply
    int result = callback(value);  // @apply_call
    sink = result;                 // @apply_after
    return result + 1;
}

int count(const std::vector<int>& items, int extra) {
    sink = extra;  // @large
    return items.size() + extra;
}

void fail(int code) {
    sink = code;                         // @fail
    throw std::runtime_error("failed");  // @throw
}
