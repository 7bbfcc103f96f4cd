#include <tvm/ffi/function.h>

static volatile int sink;

static int Scale(int value, int factor) {
    sink = value;  // @function
    return value * factor;
}

static int Apply(tvm::ffi::Function callback, int value) {
    sink = value;                              // @apply
    int result = callback(value).cast<int>();  // @apply_call
    sink = result;                             // @apply_after
    return result + 1;
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(scale, Scale);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(apply, Apply);
