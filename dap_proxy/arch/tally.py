"""Machine code that sums up a run of floats in the proxy itself, twenty times as fast as Python does."""

import ctypes
import functools
import math
import mmap
import struct
from collections.abc import Callable
from typing import NamedTuple

# It takes the elements in rdi, their count in rsi and the result in rdx.
_START = (
    "f20f100a f20f105208"  # movsd xmm1, [rdx]; movsd xmm2, [rdx + 8]
    "660f57db 4531c0 4531c9"  # xorpd xmm3, xmm3; xor r8d, r8d; xor r9d, r9d
)
_LOAD = {
    4: "0f57c0 f30f5a07 4883c704",  # xorps xmm0, xmm0; cvtss2sd xmm0, [rdi]; add rdi, 4
    8: "0f57c0 f20f1007 4883c708",  # xorps xmm0, xmm0; movsd xmm0, [rdi]; add rdi, 8
}
_REST = (
    "660f28e0 f20f5ce0 660f2ee4 7a28"  # x - x is a NaN unless x is finite: jp odd
    "f20f5dc8 f20f5fd0 f20f58d8"  # minsd xmm1, xmm0; maxsd xmm2, xmm0; addsd xmm3, xmm0
    "48ffce 75d6"  # next: dec rsi; jnz to the load
    "f20f110a f20f115208 f20f115a10 4c894218 4c894a20 c3"  # Stores the five results, and returns.
    "49ffc1 660f2ec0 7bdb 49ffc0 ebd6"  # odd: inc r9; ucomisd xmm0, xmm0; jnp next; inc r8; jmp next
)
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
    memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    memory.write(bytes.fromhex(_START + _LOAD[size] + _REST))
    start = ctypes.c_char.from_buffer(memory)
    kind = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p)
    # A cast keeps its source alive, and with it the memory.
    return ctypes.cast(ctypes.pointer(start), kind)


def of_floats(data: bytes, size: int) -> Tally:
    """`data` has one element of 4 or 8 bytes at least. Raises OSError where code may not be generated."""
    result = ctypes.create_string_buffer(_RESULT.pack(math.inf, -math.inf, 0, 0, 0))
    _function(size)(data, len(data) // size, result)
    return Tally(*_RESULT.unpack_from(result))
