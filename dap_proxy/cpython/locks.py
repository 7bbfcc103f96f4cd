"""The locks of the `_thread` module: which one a thread waits for, and who has it."""

import contextlib
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dap_proxy.cpython.frames import TAG_BITS, Frame, instruction_offset
from dap_proxy.cpython.heap import BODY, OB_SIZE, Heap, Kind
from dap_proxy.process.memory import Unreadable

_TYPES = {"_thread.lock": "Lock", "_thread.RLock": "RLock"}
_RLOCK_OWNER = 24
_METHOD_SELF = 24
_DESCRIPTOR_NAME = 24
_CODE_EXCEPTION_TABLE = 40
# Members of a 3.10 frame: `f_valuestack`, `f_iblock` and `f_blockstack`.
_VALUES, _BLOCK_COUNT, _BLOCKS = 64, 104, 112
_BLOCK = struct.Struct("<8xi")
_MOST_BLOCKS = 20
_MOST_VALUES = 1 << 10
_MAX_TABLE = 1 << 20


class Lock(NamedTuple):
    address: int
    kind: str
    # The ident of the thread that has an RLock. A Lock records none.
    owner: int


class Locks:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._memory = heap.memory
        self._layout = heap.layout

    def _at(self, address: int) -> Lock | None:
        with contextlib.suppress(Unreadable):
            if kind := _TYPES.get(self._heap.type_of(address).name):
                return Lock(
                    address,
                    kind,
                    self._memory.integer(address + self._heap.shift + _RLOCK_OWNER) if kind == "RLock" else 0,
                )
        return None

    def awaited(self, semaphore: int) -> int:
        """From 3.13 each waiter brings its own semaphore, after the address of what it waits for."""
        return int.from_bytes(self._memory.read_some(semaphore - 8, 8), "little")

    def behind(self, semaphore: int, pointers: Iterable[int]) -> Lock | None:
        """The lock that a thread waits for on a semaphore. `pointers` are what its newest frames hold."""
        if self._layout.minor >= 13 and (lock := self._at(self.awaited(semaphore) - BODY - self._heap.shift)):
            return lock
        wanted = semaphore.to_bytes(8, "little")
        owners = (each for each in pointers if self._memory.read_some(each + BODY, 8) == wanted)
        return next(filter(None, map(self._at, owners)), None)

    def entered(self, frame: Frame) -> set[int]:
        """The locks whose `with` blocks a frame is in. Each block keeps its `__exit__` on the value stack."""
        found = set()
        with contextlib.suppress(Unreadable):
            values = [value & ~TAG_BITS for value in self._kept_values(frame)]
            for value, following in zip(values, [*values[1:], 0], strict=False):
                with contextlib.suppress(Unreadable):
                    found.add(self._exits(value, following))
        return {address for address in found if self._at(address)}

    def _exits(self, method: int, following: int) -> int:
        """The object whose `__exit__` this is, or 0. From 3.14 the object follows an unbound method."""
        heap, memory = self._heap, self._memory
        kind = heap.type_of(method)
        if (
            kind.kind is Kind.BUILTIN
            and heap.c_string(memory.integer(memory.integer(method + heap.shift + BODY))) == "__exit__"
        ):
            return memory.integer(method + heap.shift + _METHOD_SELF)
        if (
            kind.name == "method_descriptor"
            and heap.string(memory.integer(method + heap.shift + _DESCRIPTOR_NAME)) == "__exit__"
        ):
            return following
        return 0

    def _kept_values(self, frame: Frame) -> tuple[int, ...]:
        """A running frame does not record its stack's depth. What an exception would leave is surely live."""
        memory, layout = self._memory, self._layout
        if layout.minor == 10:
            count = min(memory.integer(frame.address + _BLOCK_COUNT, 4), _MOST_BLOCKS)
            blocks = memory.read(frame.address + _BLOCKS, count * _BLOCK.size)
            depth = max((level for (level,) in _BLOCK.iter_unpack(blocks)), default=0)
            start = memory.integer(frame.address + _VALUES)
        else:
            table = self._heap.byte_string(
                memory.integer(frame.code + layout.shift + _CODE_EXCEPTION_TABLE), _MAX_TABLE
            )
            offset = instruction_offset(self._heap, memory.read(frame.address, layout.frame_variables))
            depth = _handler_depth(table, offset // 2)
            variables = memory.integer(
                memory.integer(frame.code + layout.code_names) + layout.shift + OB_SIZE
            )
            start = frame.address + layout.frame_variables + 8 * variables
        return memory.words(start, min(max(depth, 0), _MOST_VALUES))


def _numbers(table: bytes) -> Iterator[int]:
    value = 0
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & 64:
            yield value
            value = 0


def _handler_depth(table: bytes, instruction: int) -> int:
    """From `co_exceptiontable`, whose entries are a start, a length, a handler, and a depth with a flag."""
    entries = zip(*[_numbers(table)] * 4, strict=False)
    return next((depth >> 1 for start, size, _, depth in entries if 0 <= instruction - start < size), 0)
