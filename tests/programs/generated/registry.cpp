// The part of a JIT compiler that tells debuggers of its code.
struct Entry {
    Entry* next;
    Entry* previous;
    const char* image;
    unsigned long size;
};

extern "C" {
struct Descriptor {
    unsigned version, action;
    Entry* relevant;
    Entry* first;
} __jit_debug_descriptor = {1, 0, nullptr, nullptr};

__attribute__((noinline)) void __jit_debug_register_code() { asm volatile(""); }

// A null image withdraws the last one.
void publish(const char* image, unsigned long size) {
    static Entry entry;
    if (image) entry = {nullptr, nullptr, image, size};
    __jit_debug_descriptor = {1, image ? 1u : 2u, &entry, image ? &entry : nullptr};
    __jit_debug_register_code();
}
}
