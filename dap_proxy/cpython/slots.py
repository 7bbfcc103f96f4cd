"""The parts of a class that are C functions and names. Their offsets are the same in every version."""

from collections.abc import Iterator

from dap_proxy.process.memory import Memory

_NAME, _DEALLOC, _REPR, _METHODS, _GETTERS, _BASE, _INIT, _NEW = 24, 48, 88, 232, 248, 256, 296, 312
_METHOD_SIZE, _GETTER_SIZE, _MOST_METHODS = 32, 40, 16
_LONGEST_NAME, _MOST_BASES = 200, 64


def name(memory: Memory, kind: int) -> str:
    return memory.c_string(memory.integer(kind + _NAME), _LONGEST_NAME).decode(errors="replace")


def base_names(memory: Memory, kind: int) -> Iterator[str]:
    for _ in range(_MOST_BASES):
        if not (kind := memory.integer(kind + _BASE)):
            return
        yield name(memory, kind)


def new(memory: Memory, kind: int) -> int:
    return memory.integer(kind + _NEW)


def constructors(memory: Memory, kind: int) -> list[int]:
    """`tp_init` and `tp_new`."""
    return [memory.integer(kind + _INIT), new(memory, kind)]


def functions(memory: Memory, kind: int) -> list[int]:
    """Some slots, and the first few methods and getters."""
    found = [memory.integer(kind + _DEALLOC), memory.integer(kind + _REPR), *constructors(memory, kind)]
    for table, size in ((_METHODS, _METHOD_SIZE), (_GETTERS, _GETTER_SIZE)):
        entry = memory.integer(kind + table)
        for at in range(entry, entry + size * _MOST_METHODS, size) if entry else ():
            if not memory.integer(at):
                break
            found.append(memory.integer(at + 8))
    return found
