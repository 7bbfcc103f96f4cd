// A Python whose pages are guarded by arm64's branch target identification, as on Fedora and Ubuntu 24.04.
// Debian 12's start files have no landing pads, so it brings its own entry point.
#include <Python.h>

asm(".text; .globl _start; _start: bti j; mov x29, #0; mov x30, #0; mov x5, x0; ldr x1, [sp]; add x2, sp, #8;"
    "mov x6, sp; adr x0, main; mov x3, #0; mov x4, #0; bl __libc_start_main; .rept 8; nop; .endr");

int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
