import ctypes
import os

norm = ctypes.CDLL(os.path.join(os.environ["PYTHONPATH"], "libgrid.so")).norm_
values, total = (ctypes.c_double * 6)(*range(6)), ctypes.c_double()
arguments = values, ctypes.byref(ctypes.c_int(2)), ctypes.byref(ctypes.c_int(3)), ctypes.byref(total)
norm(*arguments)  # @call
print(total.value)  # @after
