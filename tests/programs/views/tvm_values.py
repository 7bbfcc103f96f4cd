import sys

import numpy
import tvm_ffi

if len(sys.argv) > 2:
    from tvm import te

    value = te.var("n") + 1
else:
    value = tvm_ffi.convert({"key": [1, 2]})
print(type(value).__tvm_ffi_type_info__.type_key + ":", repr(value))
print("ffi.Array:", repr(tvm_ffi.convert([1, 2, 3])), flush=True)
tvm_ffi.load_module(sys.argv[1]).look(value, tvm_ffi.from_dlpack(numpy.arange(3)))
