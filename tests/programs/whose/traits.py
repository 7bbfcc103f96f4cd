import sys

import tvm_ffi

size = tvm_ffi.load_module(sys.argv[1]).size
print(size(2, "float32"))  # @call
