// Values and functions that are easy to get wrong.
#include <functional>
#include <list>

struct Flags {
    unsigned low : 4, middle : 4, high : 8;
};

struct Base {
    int count = 1;
};

struct Derived : Base {
    int count = 2;
};

struct Adder {
    int operator()(int value) const {
        return value + 1;  // @operator
    }
};

volatile int sink;

int twice(int value) {
    return 2 * value;
}

extern "C" int values() {
    Flags flags{1, 2, 3};
    Derived derived;
    __int128 wide = __int128(1) << 100;
    char raw[4] = {1, 0, 2, 3};
    std::function<int(int)> pointed = twice, adder = Adder(), none;
    signed char plus = '+', minus = '-';
    int index = 0, shadowed = 1;
    {
        sink = 1;  // @values
        sink = 2;  // @after
        int shadowed = 100;
        index += shadowed - 100;
    }
    return Adder()(shadowed + flags.middle + derived.count + raw[0] + int(wide) + twice(0));
}
