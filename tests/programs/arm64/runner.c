// Runs machine code. Each line of input has two numbers and a function in hexadecimal, and gets its result.
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define ALL "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define MORE ALL ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

unsigned char before[33 * 256], after[sizeof before];

// Gives whether all vectors, predicates and the rounding mode survive a stub that ends in `br x28`.
long keeps_vectors(void* stub, long bytes) {
    for (unsigned at = 0; at < sizeof before; at++) before[at] = at % 251 + 1;
    memcpy(after, before, sizeof before);
    long mode = 1 << 22;
    register void* in asm("x19") = before;
    register void* out asm("x20") = after;
    asm volatile(
        ".arch_extension sve\n msr fpcr, %0\n"
        ".irp n," MORE "\n ldr z\\n, [x19, #\\n, mul vl]\n .endr\n"
        ".irp n," ALL "\n ldr p\\n, [x19, #\\n, mul vl]\n .endr\n"
        "mov x26, x29\n mov x27, sp\n sub sp, sp, #16384\n adr x28, 1f\n br %1\n"
        "1: mov sp, x27\n mov x29, x26\n mrs %0, fpcr\n msr fpcr, xzr\n"
        ".irp n," MORE "\n str z\\n, [x20, #\\n, mul vl]\n .endr\n"
        "cmp %2, #16\n b.eq 2f\n .irp n," ALL "\n str p\\n, [x20, #\\n, mul vl]\n .endr\n 2:"
        : "+r"(mode)
        : "r"(stub), "r"(bytes), "r"(in), "r"(out)
        : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
          "x16", "x17", "x18", "x26", "x27", "x28", "x30", "memory", "cc");
    return mode == 1 << 22 && !memcmp(before, after, sizeof before);
}

void clobber_vectors(void) {
    asm volatile(".irp n," MORE "\n movi v\\n\\().2d, #0\n .endr\n"
                 ".irp n," ALL "\n pfalse p\\n\\().b\n .endr\n msr fpcr, xzr");
}

int* errno_location(void) { return &errno; }
long length(const char* text) { return strlen(text); }

static sigjmp_buf next;
static void on_fault(int number) { siglongjmp(next, 1); }

int main(void) {
    char* code = mmap((void*)0x4000000, 1 << 16, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    unsigned long first, second, size;
    signal(SIGSEGV, on_fault);
    while (scanf("%lu %lu %lu", &first, &second, &size) == 3) {
        for (unsigned at = 0; at < size; at++) scanf("%2hhx", code + at);
        __builtin___clear_cache(code, code + size);
        if (sigsetjmp(next, 1)) puts("fault");
        else printf("%lu\n", ((unsigned long (*)(long, long, long))code)(first, second, 0));
    }
}
