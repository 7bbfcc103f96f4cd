import ctypes
import mmap

import numpy as np
import tvm
from tvm import te

source = te.placeholder((1024,), name="source")
result = te.compute(source.shape, lambda index: source[index] + 1, name="result")
kernel = tvm.compile(te.create_prim_func([source, result]), target="llvm")
arrays = [np.frombuffer(mmap.mmap(-1, 4096), "float32") for _ in range(2)]
tensors = [tvm.runtime.from_dlpack(array) for array in arrays]
ctypes.CDLL(None).mprotect(ctypes.c_void_p(arrays[0].ctypes.data), 4096, 0)
kernel(*tensors)  # @call
