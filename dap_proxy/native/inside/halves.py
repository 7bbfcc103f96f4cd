"""Floats of 16 bits, which C++ libraries keep in structs."""

from __future__ import annotations

import math
import struct

DTYPES = ("float16", "bfloat16")


def decode(dtype: str, data: bytes) -> float:
    return float(
        (struct.unpack("<e", data) if dtype == "float16" else struct.unpack("<f", b"\0\0" + data))[0]
    )


def packed(form: str, number: float) -> bytes:
    """A number that is too large for the format becomes infinite, as in C."""
    try:
        return struct.pack(form, number)
    except OverflowError:
        return struct.pack(form, math.inf if number > 0 else -math.inf)


def encode(dtype: str, number: float) -> bytes:
    """Rounds to the nearest, and in a tie to the even one."""
    if dtype == "float16":
        return packed("<e", number)
    bits = int.from_bytes(packed("<f", number), "little")
    return (bits + 0x7FFF + (bits >> 16 & 1) >> 16).to_bytes(2, "little")
