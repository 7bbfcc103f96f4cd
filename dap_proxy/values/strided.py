"""Reads the elements of a strided array with few reads, and without a loop in Python over each element."""

import itertools
import math
from collections.abc import Iterator, Sequence

from dap_proxy.process.memory import Memory

# A length, and a stride in bytes.
Axis = tuple[int, int]

_MOST_BYTES = 1 << 19
# Elements that are further apart than this on average are cheaper to read one by one.
_SPARSE_BYTES = 4096


def _picked(data: bytes, start: int, axis: Axis, size: int) -> bytes:
    length, stride = axis
    if stride == size or length == 1:
        return data[start : start + length * size]
    if not stride:
        return data[start : start + size] * length
    picked = bytearray(length * size)
    for lane in range(size):
        picked[lane::size] = data[start + lane : start + lane + (length - 1) * stride + 1 : stride]
    return bytes(picked)


def _span(axes: Sequence[Axis], size: int) -> int:
    return sum((length - 1) * stride for length, stride in axes) + size


def _is_one_read(axes: Sequence[Axis], size: int) -> bool:
    count = math.prod(length for length, _ in axes)
    return count == 1 or _span(axes, size) <= min(_MOST_BYTES, count * _SPARSE_BYTES)


def _starts(axes: Sequence[Axis]) -> Iterator[int]:
    offsets = ([at * stride for at in range(length)] for length, stride in axes)
    return map(sum, itertools.product(*offsets))


def unordered(memory: Memory, address: int, axes: Sequence[Axis], size: int) -> Iterator[bytes]:
    """Every element once, in pieces of bounded size. No axis may have a length or a stride of 0."""
    address += sum((length - 1) * stride for length, stride in axes if stride < 0)
    merged = [(1, size)]
    for length, stride in sorted(((length, abs(stride)) for length, stride in axes), key=lambda it: it[1]):
        if stride == math.prod(merged[-1]):
            merged[-1] = merged[-1][0] * length, merged[-1][1]
        elif length > 1:
            merged.append((length, stride))
    yield from _pieces(memory, address, merged, size)


def _pieces(memory: Memory, address: int, axes: list[Axis], size: int) -> Iterator[bytes]:
    # Windows that overlap have many elements in a small span.
    if _is_one_read(axes, size) and math.prod(length for length, _ in axes) <= _MOST_BYTES:
        data, (*others, longest) = memory.read(address, _span(axes, size)), sorted(axes)
        yield b"".join(_picked(data, start, longest, size) for start in _starts(others))
        return
    *others, (length, stride) = sorted(axes, key=lambda axis: (axis[0] - 1) * axis[1])
    half = length // 2
    yield from _pieces(memory, address, [*others, (half, stride)], size)
    yield from _pieces(memory, address + half * stride, [*others, (length - half, stride)], size)


def _row(memory: Memory, address: int, axis: Axis, size: int) -> bytes:
    length, stride = axis
    if stride < 0:
        data = _row(memory, address + (length - 1) * stride, (length, -stride), size)
        return b"".join(data[at : at + size] for at in range(len(data) - size, -1, -size))
    if _is_one_read([axis], size):
        return _picked(memory.read(address, _span([axis], size)), 0, axis, size)
    half = length // 2
    first = _row(memory, address, (half, stride), size)
    return first + _row(memory, address + half * stride, (length - half, stride), size)


def ordered(memory: Memory, address: int, axes: Sequence[Axis], size: int) -> bytes:
    """Every element, with the last axis running fastest."""
    if not all(length for length, _ in axes):
        return b""
    *others, last = [axis for axis in axes if axis[0] > 1] or [(1, size)]
    if len(others) == 1 and abs(others[0][1]) < abs(last[1]):
        # A transposed matrix is read along its memory, and turned here.
        (rows, _), data = others[0], ordered(memory, address, [last, *others], size)
        return b"".join(_picked(data, row * size, (last[0], rows * size), size) for row in range(rows))
    return b"".join(_row(memory, address + start, last, size) for start in _starts(others))


def swapped(data: bytes, word: int) -> bytes:
    """With the bytes of each word in the other order."""
    result = bytearray(len(data))
    for lane in range(word):
        result[lane::word] = data[word - 1 - lane :: word]
    return bytes(result)
