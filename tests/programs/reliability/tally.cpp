// Counts its own calls. ctypes calls it with the GIL or without.
#include <unistd.h>

#include <atomic>

static std::atomic<int> calls;

extern "C" int tally(int ticket) {
    int before = calls++;  // @native
    return before + 1;     // @native_edited
}

extern "C" void tally_later(int inside, int gate, int ticket) {
    char byte = 0;
    if (write(inside, &byte, 1) == 1 && read(gate, &byte, 1) == 1) tally(ticket);
}

extern "C" void tally_for_ever() {
    for (;;) tally(0);
}
