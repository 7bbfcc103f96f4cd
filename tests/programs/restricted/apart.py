"""Loads a library into a linker namespace of its own, or moves to a network namespace of its own."""

import ctypes
import sys

libc = ctypes.CDLL(None)
if sys.argv[1] == "network":
    # CLONE_NEWUSER and CLONE_NEWNET.
    result = libc.unshare(0x10000000 | 0x40000000)
else:
    libc.dlmopen.restype = ctypes.c_void_p
    handle = libc.dlmopen(ctypes.c_long(-1), sys.argv[1].encode(), 2)
    result = ctypes.CDLL("", handle=handle).work(20)
print(result)  # @print
