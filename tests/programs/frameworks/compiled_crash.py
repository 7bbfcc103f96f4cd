import ctypes
import mmap

import torch


@torch.compile
def model(x):
    return x.sin() * 2  # @model


x = torch.frombuffer(mmap.mmap(-1, 4096), dtype=torch.float32)
model(x)
ctypes.CDLL(None).mprotect(ctypes.c_void_p(x.data_ptr()), 4096, 0)
model(x)  # @call
