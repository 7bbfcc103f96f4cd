"""Reads through pointers that may be corrupt."""

import struct

from dap_proxy.process.memory import Memory, Unreadable

_ADDRESS_LIMIT = 1 << 56
_WORD = struct.Struct("<Q")
_INT = struct.Struct("<i")


class Corrupt(Unreadable):
    """The memory can be read, but does not hold what it should."""


class Reader(Memory):
    """Keeps addresses and sizes that no process can have away from the underlying memory."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def read_some(self, address: int, size: int) -> bytes:
        if size <= 0 or not 0 < address < _ADDRESS_LIMIT:
            return b""
        return self._memory.read_some(address, size)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}Q", self.read(address, 8 * count))


def word_at(data: bytes, offset: int) -> int:
    value: int = _WORD.unpack_from(data, offset)[0]
    return value


def int_at(data: bytes, offset: int) -> int:
    value: int = _INT.unpack_from(data, offset)[0]
    return value
