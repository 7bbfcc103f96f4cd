// Crashes in a leaf function. The handler prints the C library's backtrace, and all that an unwinder needs.
#include <alloca.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noipa))

static char* top;

static void dump(const char* start, const char* stop) {
    printf("%lu ", (unsigned long)start);
    while (start < stop) printf("%02x", *start++);
    puts("");
}

KEPT static void handler(int number) {
    void *callers[32], *pc, *sp;
    int count = backtrace(callers, 32);
    asm volatile("adr %0, .\n mov %1, sp" : "=r"(pc), "=r"(sp));
    printf("%lu %lu %lu\n", (unsigned long)pc, (unsigned long)sp, (unsigned long)__builtin_frame_address(0));
    for (int at = 1; at < count; at++) printf("%lu ", (unsigned long)callers[at]);
    puts("");
    dump(sp, top + 1024);
    dump(callers[1], (char*)callers[1] + 8);
    fflush(stdout);
    _exit(0);
}

KEPT int leaf(volatile int* nowhere) { return *nowhere + 1; }

KEPT int large(int size) {
    volatile char local[5000];
    if (size < 0) return 0;
    for (int at = 0; at < size; at++) local[at] = at;
    return leaf(0) + local[size];
}

KEPT int growing(int size) {
    volatile char* local = alloca(size);
    local[0] = 1;
    return large(size) + local[0];
}

int main(void) {
    top = __builtin_frame_address(0);
    signal(SIGSEGV, handler);
    return growing(100) + 1;
}
