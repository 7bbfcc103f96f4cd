// The second build has other addresses and another layout of each frame.
#ifdef SECOND_BUILD
extern "C" long added(long number) { return number * number * number + 12345; }
#define PADDING volatile long padding[9] = {};
#else
#define PADDING
#endif

struct Pair {
    PADDING
    int first, second;
};

extern "C" int work(int number) {
    PADDING
    int sum = number + 1;
    int zero = 0;
    return sum * 2 + zero;  // @work
}

extern "C" int more(int number) {
    Pair pair;
    pair.first = number;
    pair.second = 2 * number;
    return pair.first + pair.second;  // @more
}
