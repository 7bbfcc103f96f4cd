#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/string.h>

namespace ffi = tvm::ffi;

static volatile long sink;

void look(ffi::ObjectRef object, ffi::Tensor tensor) {
    ffi::Any none, number = 5, real = 2.5, boxed = object, dtype = DLDataType{kDLFloat, 32, 1};
    ffi::String brief = "é", text = "more than seven bytes";
    ffi::Array<int> array{1, 2, 3};
    ffi::ObjectRef null;
    sink = object.use_count();  // @look
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(look, look);
