"""Line numbers from a code object's `co_linetable`."""

import bisect
import functools
import re
import struct
from collections.abc import Iterator

# From 3.11, only the first byte of an entry has its top bit set.
_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]{0,6}")
_NO_LOCATION = 15
_VARINT_FORMS = (13, 14)
_ONE_LINE_FORMS = (10, 11, 12)
_NO_LINE_3_10 = -128


def line_at(table: bytes, minor: int, first_line: int, offset: int) -> int:
    """The line of the instruction `offset` bytes into the code, or 0 if it has none."""
    if offset < 0:
        return max(0, first_line)
    ends, lines = _decode(table, minor)
    index = bisect.bisect_right(ends, offset)
    line = lines[index] if index < len(lines) else None
    return 0 if line is None else max(0, first_line + line)


@functools.lru_cache(maxsize=1024)
def _decode(table: bytes, minor: int) -> tuple[list[int], list[int | None]]:
    """Where each run of instructions ends, and its line relative to the first.

    The cache goes by content, so a new code object at an old address cannot be taken for the old one.
    """
    ends: list[int] = []
    lines: list[int | None] = []
    end = line = 0
    for size, step in _pairs(table) if minor == 10 else _locations(table):
        end += size
        line += step or 0
        current = None if step is None else line
        if lines and lines[-1] == current:
            ends[-1] = end
        else:
            ends.append(end)
            lines.append(current)
    return ends, lines


def _pairs(table: bytes) -> Iterator[tuple[int, int | None]]:
    for size, step in struct.iter_unpack("Bb", table[: len(table) & ~1]):
        yield size, None if step == _NO_LINE_3_10 else step


def _locations(table: bytes) -> Iterator[tuple[int, int | None]]:
    for entry in _ENTRY.findall(table):
        form, size = entry[0] >> 3 & 15, 2 * ((entry[0] & 7) + 1)
        if form == _NO_LOCATION:
            yield size, None
        elif form in _VARINT_FORMS:
            yield size, _signed_varint(entry[1:])
        else:
            yield size, _ONE_LINE_FORMS.index(form) if form in _ONE_LINE_FORMS else 0


def _signed_varint(data: bytes) -> int:
    value = 0
    for index, byte in enumerate(data):
        value |= (byte & 63) << 6 * index
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
