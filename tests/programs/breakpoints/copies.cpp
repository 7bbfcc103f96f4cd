// At -O2, gcc has several copies of some of these lines, and several statements on others.
#include <cstdio>

#define TWICE(text) do { std::puts(text); std::puts(text); } while (0)

extern "C" int copied(int kind) {
    int size = 1;
    if (kind == 1) std::puts("one");
    size += std::printf("shared\n");  // @threaded
    if (kind == 1) std::puts("one again");
#pragma GCC unroll 3
    for (int turn = 0; turn < 3; turn++) {
        size += std::printf("%d\n", turn);  // @unrolled
    }
    for (int turn = 0; turn < kind + 2; turn++) {  // @for
        TWICE("macro");                            // @macro
    }
    return size;
}

extern "C" int
guarded(int kind) noexcept  // @signature
{
    try {
        return copied(kind);  // @body
    } catch (const char*) {
        return copied(0);
    }
}

extern "C" int difference(int first, int second) { return first - second; }  // @one_line
