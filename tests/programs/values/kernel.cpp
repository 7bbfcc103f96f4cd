// Called through ctypes.
#include <omp.h>

#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace c10 {
struct Half {
    uint16_t x;
};
}  // namespace c10

volatile long sink;

struct Scaler {
    double factor = 2;

    void scale(double* data, int count) {
        std::map<int, int> squares{{0, 0}, {1, 1}, {2, 4}, {3, 9}};
        std::vector<double> all;
        for (int at = 0; at < count; ++at) {
            c10::Half half{uint16_t(0x3c00 + 0x400 * at)};
            all.push_back(data[at] *= factor);
            sink = at;  // @scaled
        }
    }
};

extern "C" void scale(double* data, int count) {
    Scaler().scale(data, count);
}

template <typename Body>
void in_parallel(const Body& body) {
#pragma omp parallel num_threads(2)
    body(omp_get_thread_num());
}

extern "C" void share() {
    int x = 5, captured = 6;
    in_parallel([&](int worker) {  // @share
        sink = captured + worker;  // @worker
    });
}

struct Mixed {
    float x, y;
    int count;
};

struct Owner {
    std::shared_ptr<int> held;
};

// It is returned through memory, though it has no destructor.
struct Copied {
    Copied(double given) : x(given) {}
    Copied(const Copied& other) : x(other.x) {}
    double x;
};

int whole() { return -3; }                                // @whole
double real() { return 2.5; }                             // @real
Mixed mixed() { return {1, 2, 3}; }                       // @mixed
std::string text() { return "word"; }                     // @text
Owner owner() { return {std::make_shared<int>(4)}; }      // @owner
std::optional<int> maybe() { return 5; }                  // @maybe
int& place() { static int kept = 6; return kept; }        // @place
Copied copied() { return {7.5}; }                         // @copied
void nothing() {}                                         // @nothing

extern "C" void returns() {
    whole(), real(), mixed(), text(), owner(), maybe(), place(), copied(), nothing();
    sink = 0;
}

int count_up(int to) {
    int total = 0;
    total += to;  // @total
    if (to == 2) throw total;
    return total;
}

extern "C" void count_twice(int first) {
    for (int to : {first, 3, 4}) {
        try {
            sink = count_up(to);
        } catch (int) {
        }
        sink = std::string(100, 'x').size();
    }
}

extern "C" double invalid(double zero, double given_nan) {
    double sum = given_nan < 1 ? 0 : given_nan + 1;
    for (int turn = 0; turn < 20; ++turn) {
        sum = zero / zero;  // @divide
    }
    std::thread([&] {
        sum = std::log(zero - 1);  // @log
    }).join();
    return sum;
}

extern "C" double many_nans(double zero) {
    double made = 0;
    for (int turn = 0; turn < 1000000; ++turn) made = zero / zero;  // @many
    return made;
}

extern "C" int quotient(int dividend, int divisor) {
    return dividend / divisor;  // @quotient
}
