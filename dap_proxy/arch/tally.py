"""Machine code that sums up a run of floats in the proxy itself, twenty times as fast as Python does."""

import ctypes
import functools
import math
import mmap
import struct
from collections.abc import Callable
from typing import NamedTuple

from dap_proxy.arch import encoding

_RESULT = struct.Struct("<3d2Q")


class Tally(NamedTuple):
    # Of the finite elements.
    low: float
    high: float
    total: float
    nan: int
    not_finite: int


@functools.cache
def _function(size: int) -> Callable[..., None]:
    memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.write(encoding.tally(size))
    start = ctypes.c_char.from_buffer(memory)
    # At this the kernel also brings the instruction cache up to date.
    if ctypes.CDLL(None).mprotect(ctypes.byref(start), mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError("Memory cannot be made executable.")
    kind = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p)
    # A cast keeps its source alive, and with it the memory.
    return ctypes.cast(ctypes.pointer(start), kind)


def of_floats(data: bytes, size: int) -> Tally:
    """`data` has one element of 4 or 8 bytes at least. Raises OSError where code may not be generated."""
    result = ctypes.create_string_buffer(_RESULT.pack(math.inf, -math.inf, 0, 0, 0))
    _function(size)(data, len(data) // size, result)
    return Tally(*_RESULT.unpack_from(result))
