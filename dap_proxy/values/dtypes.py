"""The types of array elements, by the names that NumPy and PyTorch share, and their text."""

import math
import re
import struct
from collections.abc import Callable

from attrs import frozen

Number = bool | int | float | complex


@frozen
class Dtype:
    size: int
    # From little-endian bytes.
    decode: Callable[[bytes], Number]
    is_complex: bool = False


def _real(code: str) -> Callable[[bytes], float]:
    """Gives the number with the fewest digits that is stored as the same bytes."""

    def decode(data: bytes) -> float:
        exact: float = struct.unpack(code, data)[0]
        for digits in range(1, 10) if len(data) < 8 and math.isfinite(exact) else ():
            try:
                if struct.pack(code, short := float(f"{exact:.{digits}g}")) == data:
                    return short
            except OverflowError:
                continue
        return exact

    return decode


def _bfloat16(data: bytes) -> float:
    return float(struct.unpack("<f", b"\0\0" + data)[0])


def _float8_e5m2(data: bytes) -> float:
    return float(struct.unpack("<e", b"\0" + data)[0])


def _float8_e4m3fn(data: bytes) -> float:
    exponent, fraction = data[0] >> 3 & 15, data[0] & 7
    if (exponent, fraction) == (15, 7):
        return math.nan
    size = math.ldexp(fraction + 8, exponent - 10) if exponent else math.ldexp(fraction, -9)
    return -size if data[0] & 0x80 else size


def _complex(part: Dtype) -> Dtype:
    def decode(data: bytes) -> complex:
        return complex(part.decode(data[: part.size]), part.decode(data[part.size :]))

    return Dtype(2 * part.size, decode, True)


_KNOWN = {
    "bool": Dtype(1, any),
    "float16": Dtype(2, _real("<e")),
    "float32": Dtype(4, _real("<f")),
    "float64": Dtype(8, _real("<d")),
    "bfloat16": Dtype(2, _bfloat16),
    "float8_e5m2": Dtype(1, _float8_e5m2),
    "float8_e4m3fn": Dtype(1, _float8_e4m3fn),
}
_KNOWN |= {f"complex{2 * bits}": _complex(_KNOWN[f"float{bits}"]) for bits in (16, 32, 64)}


def named(name: str) -> Dtype | None:
    if integer := re.fullmatch(r"(u?)int(8|16|32|64)", name):
        is_signed = not integer[1]
        return Dtype(int(integer[2]) // 8, lambda data: int.from_bytes(data, "little", signed=is_signed))
    return _KNOWN.get(name)
