"""A strided array of any library: its line, its facts, and its elements by the page."""

import math
from collections.abc import Sequence

from attrs import frozen

from dap_proxy.process.memory import Unreadable
from dap_proxy.values import dtypes
from dap_proxy.values.tree import Context, Node, Variable
from dap_proxy.values.views.view import Shown, listed

MOST_DIMENSIONS = 64


@frozen
class Array(Node):
    dtype: str
    shape: tuple[int, ...]
    # As the library itself reports them.
    strides: tuple[int, ...]
    device: str
    # The address of the first element.
    data: int
    # Why the elements must not be read, if that is so.
    withheld: str = ""
    strides_in_bytes: bool = False
    is_big_endian: bool = False
    is_conjugated: bool = False
    is_negated: bool = False

    def shown(self, context: Context) -> Shown:
        facts = [
            Variable("dtype", self.dtype),
            Variable("shape", str(self.shape)),
            Variable("strides", str(self.strides), "bytes" if self.strides_in_bytes else "elements"),
            Variable("device", self.device),
        ]
        heading, length = f"{self.dtype} {self.shape} {self.device}", math.prod(self.shape)
        reason = self.withheld or ("" if dtypes.named(self.dtype) else "elements of this type are not read")
        if reason and length:
            return Shown(f"{heading} <{reason}>", facts=facts)
        leading = listed((self._text(context, self._index(at)) for at in range(length)), length)
        return Shown(f"{heading} {leading}", self, length or None, facts, memory=self.data or None)

    async def named(self, context: Context) -> Sequence[Variable]:
        return ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        indices = map(self._index, range(start, min(start + count, math.prod(self.shape))))
        return [Variable(str(index), self._text(context, index), self.dtype) for index in indices]

    def _index(self, position: int) -> list[int]:
        index = []
        for size in reversed(self.shape):
            position, last = divmod(position, size)
            index.append(last)
        return index[::-1]

    def _text(self, context: Context, index: list[int]) -> str:
        dtype = dtypes.named(self.dtype)
        assert dtype
        offset = sum(at * stride for at, stride in zip(index, self.strides, strict=True))
        try:
            data = context.memory.read(
                self.data + offset * (1 if self.strides_in_bytes else dtype.size), dtype.size
            )
        except Unreadable:
            return "<unreadable>"
        if self.is_big_endian:
            split = dtype.size // 2 if dtype.is_complex else 0
            data = data[:split][::-1] + data[split:][::-1]
        number = dtype.decode(data)
        if self.is_conjugated:
            number = number.conjugate()
        if self.is_negated:
            number = -number
        return hex(number) if context.hexadecimal and type(number) is int else repr(number)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[at + 1 :]) for at in range(len(shape)))
