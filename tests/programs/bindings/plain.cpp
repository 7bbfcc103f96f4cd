// A C library for ctypes and cffi.
static volatile int sink;

extern "C" int scale(int value, int factor) {
    sink = value;  // @function
    return value * factor;
}

extern "C" int apply(int (*callback)(int), int value) {
    sink = value;                  // @apply
    int result = callback(value);  // @apply_call
    sink = result;                 // @apply_after
    return result + 1;
}
