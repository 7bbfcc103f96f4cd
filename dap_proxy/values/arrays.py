"""A strided array of any library, and the reading of its elements: from memory, or else through Python."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import anyio.lowlevel
import attrs

from dap_proxy.control.inspector import Inspector
from dap_proxy.errors import UserError
from dap_proxy.process.memory import Memory
from dap_proxy.protocol.wire import Json
from dap_proxy.values import dtypes, strided
from dap_proxy.values.statistics import Statistics

MOST_DIMENSIONS = 64


@attrs.frozen
class Array:
    dtype: str
    shape: tuple[int, ...]
    # As the library itself reports them.
    strides: tuple[int, ...]
    device: str
    # The address of the first element.
    data: int
    # Why the elements must not be read from memory, if that is so.
    withheld: str = ""
    strides_in_bytes: bool = False
    is_big_endian: bool = False
    is_conjugated: bool = False
    is_negated: bool = False
    is_read_only: bool = False
    # How Python gets the whole array, if it can give the elements that memory cannot.
    python: Json | None = None
    # The indices that lead from the whole array to this part of it.
    index: tuple[int, ...] = ()

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def obstacle(self) -> str:
        """Why the elements are not read from memory. Empty if they are."""
        return self.withheld or ("" if dtypes.named(self.dtype) else "elements of this type are not read")

    @property
    def element(self) -> dtypes.Dtype:
        """What Python gives for a type that has no entry is a float or a text."""
        found = dtypes.named(self.dtype) or dtypes.named(
            "float32" if self.dtype.startswith(("q", "f")) else "U1"
        )
        assert found
        return found

    @property
    def has_statistics(self) -> bool:
        return self.count > 1 and self.element.kind in "bifc"

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * (1 if self.strides_in_bytes else self.element.size) for stride in self.strides)

    def row(self, at: int) -> "Array":
        data = self.data + at * self.byte_strides[0]
        return attrs.evolve(
            self, shape=self.shape[1:], strides=self.strides[1:], data=data, index=(*self.index, at)
        )

    def leading(self, count: int) -> list[range]:
        """A window that starts with the first elements."""
        window = []
        for size in reversed(self.shape):
            window.append(range(min(size, count)))
            count = -(-count // max(size, 1))
        return window[::-1]

    def text(self, element: Any, hexadecimal: bool = False) -> str:
        is_given_as_text = bool(self.obstacle) and isinstance(element, str)
        return element if is_given_as_text else self.element.text(element, hexadecimal)

    # From memory

    def _signed(self, element: Any) -> Any:
        element = element.conjugate() if self.is_conjugated else element
        return -element if self.is_negated else element

    def _decoded(self, data: bytes) -> Sequence[Any]:
        element = self.element
        found = element.decode(strided.swapped(data, element.word) if self.is_big_endian else data)
        return list(map(self._signed, found)) if self.is_conjugated or self.is_negated else found

    def encoded(self, element: Any) -> bytes:
        data = self.element.encode(self._signed(element))
        return strided.swapped(data, self.element.word) if self.is_big_endian else data

    def read(self, memory: Memory, window: Sequence[range]) -> Sequence[Any]:
        """`window` has the indices on each axis. The last axis runs fastest."""
        pairs = list(zip(window, self.byte_strides, strict=True))
        address = self.data + sum(indices.start * stride for indices, stride in pairs)
        axes = [(len(indices), indices.step * stride) for indices, stride in pairs]
        return self._decoded(strided.ordered(memory, address, axes, self.element.size))

    def tally(self, memory: Memory) -> Iterator[Statistics]:
        """The statistics so far, after each piece."""
        found = Statistics(self.element.kind)
        axes = [axis for axis in zip(self.shape, self.byte_strides, strict=True) if axis[1]]
        repeats = self.count // math.prod(length for length, _ in axes)
        for piece in strided.unordered(memory, self.data, axes, self.element.size):
            floats = None if self.is_big_endian or self.is_negated else dtypes.as_floats(self.dtype, piece)
            if not (floats and found.add_floats(*floats, repeats)):
                found.add(self._decoded(piece), repeats)
            yield found

    # From wherever they are

    async def _ask(self, inspector: Inspector, seconds: float, window: object) -> Any:
        if self.python is None:
            raise UserError(f"The elements cannot be shown: {self.obstacle}.")
        arguments = {"source": self.python, "index": self.index, "window": window}
        return await inspector.ask_python("array", arguments, seconds)

    async def elements(self, inspector: Inspector, window: Sequence[range], seconds: float) -> Sequence[Any]:
        if not all(window):
            return []
        if not self.obstacle:
            return self.read(inspector.memory, window)
        found = await self._ask(inspector, seconds, [(it.start, it.stop, it.step) for it in window])
        return [complex(*it) if isinstance(it, list) else it for it in found]

    async def statistics(self, inspector: Inspector, seconds: float) -> Statistics:
        if self.obstacle:
            return Statistics(self.element.kind, **await self._ask(inspector, seconds, None))
        with anyio.move_on_after(seconds):
            for found in self.tally(inspector.memory):  # noqa: B007
                await anyio.lowlevel.checkpoint()
            return found
        raise UserError(f"Reading {self.count} elements was given up after {seconds:g} seconds. Ask Python.")


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[at + 1 :]) for at in range(len(shape)))
