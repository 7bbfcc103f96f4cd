// Counts its own calls. ctypes calls it with the GIL or without.
#include <atomic>

static std::atomic<int> calls;

extern "C" int tally(int ticket) {
    int before = calls++;  // @native
    return before + 1;     // @native_edited
}
