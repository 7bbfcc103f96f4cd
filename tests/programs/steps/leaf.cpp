// A function that keeps nothing on the stack, and results that each processor returns in its own way.

struct Floats {
    float x, y, z;
};

#define KEPT extern "C" __attribute__((noinline, noipa, visibility("hidden")))

volatile char letter = '\xe9';

KEPT Floats leaf(float inner) {
    letter = letter;                       // @leaf
    return {inner, inner + 1, inner + 2};  // @result
}

extern "C" int caller(int start) {
    volatile int outer = start + 1;
    Floats found = leaf(outer * 0.5f);  // @call
    return found.z + outer;             // @after
}
