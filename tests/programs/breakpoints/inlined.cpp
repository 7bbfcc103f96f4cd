#include <cstdio>

#define INLINED [[gnu::always_inline]] static inline

template <class Number> INLINED Number checked(Number value) {  // @checked
    std::puts("checking");
    return value == 0 ? std::puts("zero") : value;
}

#define TALKER(name) INLINED void name(int value) { std::puts(#name); if (value) std::puts("not zero"); }
TALKER(talk)  // @talk

// Its loop is turned round, so the end of this function lies below its start.
INLINED int halved(int value) {  // @halved
    if (value % 2) std::puts("odd");
    std::printf("%d\n", value);
    return value / 2;
}

extern "C" long total(int first, int second) {
    long sum = checked(first);
    sum += checked<unsigned>(second);
    auto again = [](int value) __attribute__((noinline)) { return checked(value) + 1; };
    talk(first);
    for (int left = first; left; left = halved(left)) sum += left;
    return sum + again(first + second);
}
