"""The parts of a class that are C functions and names. Their offsets are the same in every version."""

from collections.abc import Iterator

from dap_proxy.process.memory import Memory

_NAME, _DEALLOC, _REPR, _METHODS, _GETTERS, _BASE, _INIT, _NEW = 24, 48, 88, 232, 248, 256, 296, 312
_METHOD_SIZE, _GETTER_SIZE, _MOST_METHODS = 32, 40, 16
_LONGEST_NAME, _MOST_BASES = 200, 64


class Slots:
    def __init__(self, memory: Memory, shift: int) -> None:
        self._memory = memory
        self._shift = shift

    def _field(self, kind: int, offset: int) -> int:
        return self._memory.integer(kind + self._shift + offset)

    def name(self, kind: int) -> str:
        return self._memory.c_string(self._field(kind, _NAME), _LONGEST_NAME).decode(errors="replace")

    def base_names(self, kind: int) -> Iterator[str]:
        for _ in range(_MOST_BASES):
            if not (kind := self._field(kind, _BASE)):
                return
            yield self.name(kind)

    def new(self, kind: int) -> int:
        return self._field(kind, _NEW)

    def constructors(self, kind: int) -> list[int]:
        """`tp_init` and `tp_new`."""
        return [self._field(kind, _INIT), self.new(kind)]

    def functions(self, kind: int) -> list[int]:
        """Some slots, and the first few methods and getters."""
        found = [self._field(kind, _DEALLOC), self._field(kind, _REPR), *self.constructors(kind)]
        for table, size in ((_METHODS, _METHOD_SIZE), (_GETTERS, _GETTER_SIZE)):
            entry = self._field(kind, table)
            for at in range(entry, entry + size * _MOST_METHODS, size) if entry else ():
                if not self._memory.integer(at):
                    break
                found.append(self._memory.integer(at + 8))
        return found
