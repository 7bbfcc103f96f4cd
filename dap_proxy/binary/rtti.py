"""`std::type_info` records, as the Itanium ABI lays them out, in a process or in a file."""

from collections.abc import Callable
from typing import Protocol

from dap_proxy.binary.names import demangle_type

_NAME, _SINGLE_BASE, _BASE_COUNT, _BASES, _BASE_SIZE = 8, 16, 20, 24, 16
_VIRTUAL = 1


class Memory(Protocol):
    def read(self, address: int, size: int) -> bytes: ...
    def integer(self, address: int) -> int: ...
    def c_string(self, address: int) -> bytes: ...


class Records:
    """Reads the records through functions of the caller's, since a file's pointers are not yet relocated."""

    def __init__(
        self,
        read: Callable[[int, int], bytes],
        pointer: Callable[[int], int],
        string: Callable[[int], bytes],
        record_class: Callable[[int], bytes] | None = None,
    ) -> None:
        """`record_class` gives a name that has the mangled class of the record itself in it."""
        self._read = read
        self._pointer = pointer
        self._string = string
        self._record_class = record_class or (lambda record: self._mangled(self.of_object(record)))

    def _mangled(self, record: int) -> bytes:
        return self._string(self._pointer(record + _NAME))

    def name(self, record: int) -> str:
        return demangle_type(self._mangled(record))

    def of_object(self, address: int) -> int:
        """The record of an object with virtual functions."""
        return self._pointer(self._pointer(address) - 8)

    def direct_bases(self, record: int) -> list[tuple[int, int | None]]:
        """The record and the offset of each. That of a virtual base is None."""
        kind = self._record_class(record)
        if b"__si_class" in kind:
            return [(self._pointer(record + _SINGLE_BASE), 0)]
        count = int.from_bytes(self._read(record + _BASE_COUNT, 4), "little") if b"__vmi_class" in kind else 0
        found = []
        for entry in range(record + _BASES, record + _BASES + _BASE_SIZE * count, _BASE_SIZE):
            flags = int.from_bytes(self._read(entry + 8, 8), "little", signed=True)
            found.append((self._pointer(entry), None if flags & _VIRTUAL else flags >> 8))
        return found

    def offsets(self, record: int, offset: int | None = 0) -> dict[str, int | None]:
        """A type and its bases, each with its offset. That of a virtual base, and of its bases, is None."""
        found = {self.name(record): offset}
        for base, distance in self.direct_bases(record):
            found |= self.offsets(base, None if offset is None or distance is None else offset + distance)
        return found


def in_memory(memory: Memory) -> Records:
    return Records(memory.read, memory.integer, memory.c_string)
