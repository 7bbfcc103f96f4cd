"""The types of array elements, by the names that NumPy and PyTorch share: their bytes and their text."""

import functools
import math
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from dap_proxy.native.inside import halves
from dap_proxy.native.inside.texts import shortest

Element = bool | int | float | complex | str | bytes
_INTEGER_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}


@frozen
class Dtype:
    size: int
    # One of b, i, f, c, S and U, as NumPy has them.
    kind: str
    # The exact elements in a run of little-endian bytes.
    decode: Callable[[bytes], Sequence[Any]]
    # Raises ValueError, TypeError or OverflowError for an element that does not fit.
    encode: Callable[[Any], bytes]
    # The size of the parts whose bytes a big-endian array has in the other order.
    word: int

    def text(self, element: Element, hexadecimal: bool = False) -> str:
        """A float has the fewest digits that are stored as the same bytes."""
        # Types of 16 bits and less that are not IEEE's half have short exact texts.
        size = self.word if self.decode is not _bfloat16 else 8
        if isinstance(element, complex):
            return repr(complex(shortest(element.real, size), shortest(element.imag, size)))
        if isinstance(element, float):
            return repr(shortest(element, size))
        return hex(element) if hexadecimal and type(element) is int else repr(element)


def _cast(code: Any) -> Callable[[bytes], Sequence[Any]]:
    return lambda data: memoryview(data).cast(code).tolist()


def _widened(data: bytes) -> bytes:
    """A bfloat16 is the upper half of a float32."""
    wide = bytearray(2 * len(data))
    wide[2::4], wide[3::4] = data[::2], data[1::2]
    return bytes(wide)


def _bfloat16(data: bytes) -> Sequence[float]:
    return memoryview(_widened(data)).cast("f").tolist()


def as_floats(name: str, data: bytes) -> tuple[bytes, int] | None:
    """The elements as C's floats or doubles, and the size of one, if that takes no arithmetic."""
    size = {"float32": 4, "float64": 8}.get(name)
    return (data, size) if size else (_widened(data), 4) if name == "bfloat16" else None


def _float8_e4m3fn(byte: int) -> float:
    exponent, fraction = byte >> 3 & 15, byte & 7
    if (exponent, fraction) == (15, 7):
        return math.nan
    size = math.ldexp(fraction + 8, exponent - 10) if exponent else math.ldexp(fraction, -9)
    return -size if byte & 0x80 else size


def _float8(table: Sequence[float]) -> Dtype:
    def encode(number: float) -> bytes:
        exact = [byte for byte, it in enumerate(table) if repr(it) == repr(float(number))]
        finite = (byte for byte, it in enumerate(table) if math.isfinite(it))
        return bytes(exact[:1] or [min(finite, key=lambda byte: abs(table[byte] - number))])

    return Dtype(1, "f", lambda data: [table[byte] for byte in data], encode, 1)


def _real(size: int, decode: Callable[[bytes], Sequence[float]], encode: Callable[[float], bytes]) -> Dtype:
    return Dtype(size, "f", decode, lambda number: encode(number + 0.0), size)


def _complex(part: Dtype) -> Dtype:
    def decode(data: bytes) -> list[complex]:
        parts = part.decode(data)
        return list(map(complex, parts[::2], parts[1::2]))

    def encode(number: complex) -> bytes:
        return part.encode((number + 0).real) + part.encode(number.imag)

    return Dtype(2 * part.size, "c", decode, encode, part.size)


def _integer(bits: int, is_signed: bool) -> Dtype:
    code, size = _INTEGER_CODES[bits], bits // 8
    decode = _cast(code if is_signed else code.upper())
    return Dtype(
        size, "i", decode, lambda number: int.to_bytes(number, size, "little", signed=is_signed), size
    )


def _string(kind: str, length: int) -> Dtype:
    word = 4 if kind == "U" else 1
    size = word * length

    def decode(data: bytes) -> list[str | bytes]:
        items = [data[at : at + size] for at in range(0, len(data), size)]
        return [
            it.decode("utf-32-le", "replace").rstrip("\0") if word > 1 else it.rstrip(b"\0") for it in items
        ]

    def encode(text: Any) -> bytes:
        data = str.encode(text, "utf-32-le") if word > 1 else bytes.ljust(text, 0)
        if len(data) > size:
            raise ValueError
        return data.ljust(size, b"\0")

    return Dtype(size, kind, decode, encode, word)


_KNOWN = {
    "bool": Dtype(1, "b", lambda data: list(map(bool, data)), lambda it: bytes([(False, True).index(it)]), 1),
    "float16": _real(
        2,
        lambda data: struct.unpack(f"<{len(data) // 2}e", data),
        functools.partial(halves.encode, "float16"),
    ),
    "bfloat16": _real(2, _bfloat16, functools.partial(halves.encode, "bfloat16")),
    "float32": _real(4, _cast("f"), functools.partial(halves.packed, "<f")),
    "float64": _real(8, _cast("d"), functools.partial(halves.packed, "<d")),
    "float8_e5m2": _float8([halves.decode("float16", bytes([0, byte])) for byte in range(256)]),
    "float8_e4m3fn": _float8([_float8_e4m3fn(byte) for byte in range(256)]),
}
_KNOWN |= {f"complex{2 * bits}": _complex(_KNOWN[f"float{bits}"]) for bits in (16, 32, 64)}
_KNOWN |= {f"{sign}int{bits}": _integer(bits, not sign) for bits in _INTEGER_CODES for sign in ("", "u")}


def named(name: str) -> Dtype | None:
    """NumPy's strings of a fixed length are called U5 or S5."""
    string = re.fullmatch(r"([SU])([1-9]\d{0,5})", name)
    return _string(string[1], int(string[2])) if string else _KNOWN.get(name)
