"""The text of numbers and strings."""

from __future__ import annotations

import math
import re
import struct

from .datum import Datum, Shape

_ENCODINGS = {1: "utf-8", 2: "utf-16-le", 4: "utf-32-le"}
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
# `uint8_t` and `int8_t` are not types for text.
_WIDTHS = {"char": 1, "char8_t": 1, "char16_t": 2, "char32_t": 4, "wchar_t": 4}
_FLOAT_FORMATS = {2: "e", 4: "f"}
_PAGE = 4096


def quoted(text: str, most: int | None = None) -> str:
    def escaped(character: str) -> str:
        if character in _ESCAPES or character.isprintable():
            return _ESCAPES.get(character, character)
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))

    return '"' + "".join(map(escaped, text[:most])) + '"' + ("..." if text[:most] != text else "")


def shortest(value: float, size: int) -> float:
    """The number with the fewest digits that a float of this many bytes stores in the same way."""
    form = _FLOAT_FORMATS.get(size)
    for digits in range(6 if size == 4 else 1, 10) if form and math.isfinite(value) else ():
        short = float(f"{value:.{digits}g}")
        try:
            if struct.pack(f"<{form}", short) == struct.pack(f"<{form}", value):
                return short
        except OverflowError:
            continue
    return value


def real(value: float, size: int) -> str:
    return repr(shortest(value, size)).removesuffix(".0")


def scalar(datum: Datum, hexadecimal: bool) -> str:
    if datum.shape is Shape.OTHER:
        return datum.summary() or "{...}"
    number = datum.number()
    if isinstance(number, float):
        return real(number, datum.size)
    if datum.shape is Shape.BOOL:
        return {0: "false", 1: "true"}.get(number, str(number))
    if datum.shape is Shape.POINTER or hexadecimal:
        return hex(number % 2 ** (8 * datum.size))
    if datum.size == 1 and datum.tag.endswith("char"):
        character = quoted(_decode(bytes([number % 256]), 1))[1:-1]
        return f"{number} '" + {"'": "\\'", '\\"': '"'}.get(character, character) + "'"
    return str(number)


def _decode(content: bytes, width: int) -> str:
    return content.decode(_ENCODINGS[width], "surrogateescape" if width == 1 else "replace")


def _terminated(datum: Datum, address: int, width: int, most: int) -> str:
    content = b""
    while len(content) < most * width and "\0" not in _decode(content[-_PAGE:], width):
        start = address + len(content)
        content += datum.read(start, min(_PAGE - start % _PAGE, most * width - len(content)))
    return _decode(content, width).partition("\0")[0]


def extent(datum: Datum) -> tuple[int | bytes, int, int] | None:
    """A C++ string's characters or their address, its length, and the width of a character.

    It is read by its layout, since clang leaves the members of strings out of the debug information.
    """
    match = re.fullmatch(r"std::(__\w+::)?basic_string(_view)?<(\w+)(,.*)?>", datum.tag)
    if not match or match[3] not in _WIDTHS:
        return None
    space, is_view, width = match[1], match[2], _WIDTHS[match[3]]
    size, address = 16 if is_view else 24 if space else 8, datum.address
    content = datum.unplaced_bytes()[:size] if address is None else datum.read(address, size)
    if not content:
        return None
    first, second, third = struct.unpack("3Q", content.ljust(24, b"\0"))
    if is_view:
        return (first, second, width) if space else (second, first, width)
    if space == "__cxx11::":
        return first, second, width
    if space:
        return (third, second, width) if first & 1 else (content[width:], (first & 0xFF) >> 1, width)
    # libstdc++'s old ABI has the length before the characters.
    return first, struct.unpack("Q", datum.read((first - 24) % 2**64, 8))[0], width


def counted(datum: Datum, place: int | bytes, length: int, width: int, most: int) -> str:
    size = min(length, most) * width
    content = place[:size] if isinstance(place, bytes) else datum.read(place, size)
    # Characters of several bytes must not make a text that was cut look whole.
    return _decode(content, width).ljust(most if length > most else 0, ".")


def string(datum: Datum, most: int) -> str | None:
    """The first `most` characters, if it is a C string, an array of characters or a C++ string."""
    if datum.shape is Shape.POINTER:
        first = datum.element(0)
        if first and first.tag in _WIDTHS and (address := int(datum.number())):
            return _terminated(datum, address, first.size, most)
    elif datum.shape is Shape.ARRAY and (contents := datum.contents()) and contents.length:
        first = next(contents.items(0))[1]
        if first.tag in _WIDTHS:
            length, place = min(contents.length, most), datum.address
            if place is not None:
                return _terminated(datum, place, first.size, length)
            codes = (int(item.number()) for _, (_, item) in zip(range(length), contents.items(0)))  # noqa: B905
            content = b"".join((code % 256**first.size).to_bytes(first.size, "little") for code in codes)
            return _decode(content, first.size).partition("\0")[0]
    elif datum.shape is Shape.STRUCT and (found := extent(datum)):
        return counted(datum, *found, most)
    return None
