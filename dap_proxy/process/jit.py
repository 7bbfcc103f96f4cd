"""Code that a program generates as it runs, as far as it tells debuggers and profilers of it."""

import contextlib
import os
import re
import struct
from collections.abc import Iterator

from dap_proxy.binary.elf import BadElf, Elf, MemoryElf
from dap_proxy.binary.objects import linked
from dap_proxy.process.memory import Memory, Unreadable

# gdb's manual describes these in "JIT Compilation Interface".
DESCRIPTOR, CHANGE_HOOK = "__jit_debug_descriptor", "__jit_debug_register_code"
_FIRST_ENTRY = 16
_MOST_OBJECTS, _MOST_OBJECT_BYTES = 1 << 16, 1 << 30
_PERF_LINE = re.compile(r"(?m)^(?:0x)?([0-9a-f]+) (?:0x)?([0-9a-f]+) (.+)$")


def registered(memory: Memory, descriptor: int) -> Iterator[tuple[int, int]]:
    """The address and the size of each object file that a JIT compiler has registered."""
    with contextlib.suppress(Unreadable):
        entry = memory.integer(descriptor + _FIRST_ENTRY)
        for _ in range(_MOST_OBJECTS):
            entry, _, address, size = struct.unpack("<4Q", memory.read(entry, 32))
            yield address, size


def read_object(memory: Memory, address: int, size: int) -> Elf | None:
    """None for one that is damaged, or has no code."""
    try:
        elf = MemoryElf(f"JIT({address:#x})", linked(memory.read(address, min(size, _MOST_OBJECT_BYTES))))
    except (Unreadable, BadElf):
        return None
    return elf if any(segment.is_code for segment in elf.segments) else None


class PerfMap:
    """The names that a process writes for `perf`, as `python -X perf` and many JIT compilers do."""

    def __init__(self, pid: int, own_pid: int) -> None:
        self._path = f"/proc/{pid}/root/tmp/perf-{own_pid}.map"
        self._size = 0
        self._names: list[tuple[range, str]] = []

    def name_at(self, address: int) -> str | None:
        with contextlib.suppress(OSError):
            if os.path.isfile(self._path) and (size := os.path.getsize(self._path)) != self._size:
                with open(self._path, errors="replace") as file:
                    found = [(int(a, 16), int(b, 16), name) for a, b, name in _PERF_LINE.findall(file.read())]
                self._size, self._names = size, [(range(at, at + length), it) for at, length, it in found]
        # A later line stands for code that has replaced an earlier one's.
        return next((name for span, name in reversed(self._names) if address in span), None)
