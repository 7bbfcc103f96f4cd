// gcc starts several lines at one address here, and moves the throw into a cold part.
#include <cstdio>
#include <stdexcept>

static inline int square(int number) {
    std::printf("square %d\n", number);
    return number * number;
}

__attribute__((noinline)) int leaf(int number) {
    if (number == 99) throw std::runtime_error("no");  // @leaf
    return std::printf("leaf %d\n", number);
}

extern "C" int top(int count) {
    int total = 0;
    for (int turn = 0; turn < count; turn++) {
        total += square(turn);  // @square
        total += leaf(turn);
    }
    return total;
}
