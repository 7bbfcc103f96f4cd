"""What the proxy has done to a program, kept where the debugger and the guardian can read it after its death.

The debugger's own Python runs this file, so it needs only the standard library and `arch.cpu`.
"""

from __future__ import annotations

import array
import contextlib
import itertools
import os
import struct
import weakref
from collections.abc import Iterable

from dap_proxy.arch.cpu import TRAP_INSTRUCTION as _TRAP

# The file starts with the id of a thread that is in a call of the debugger's, or 0. Each further pair of
# words is the address of a trap instruction, and what that has replaced.
_WORD = 8


def restore(pid: int, originals: Iterable[tuple[int, int]]) -> None:
    """Puts back each original in whose place there still is a trap."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for address, original in originals:
            with contextlib.suppress(OSError):
                if os.pread(memory.fileno(), len(_TRAP), address) == _TRAP:
                    os.pwrite(memory.fileno(), original.to_bytes(len(_TRAP), "little"), address)


class Journal:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._size = _WORD
        self._lasting: list[tuple[int, int]] = []
        weakref.finalize(self, os.close, fd)

    @property
    def path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self.fd}"

    def note_call(self, tid: int) -> None:
        os.pwrite(self.fd, tid.to_bytes(_WORD, "little"), 0)

    def caller(self) -> int:
        return int.from_bytes(os.pread(self.fd, _WORD, 0), "little")

    def note_traps(self, originals: Iterable[tuple[int, int]]) -> None:
        """Before they are written."""
        words = array.array("Q", itertools.chain.from_iterable(originals))
        self._size += os.pwrite(self.fd, words, self._size)

    def note_lasting_trap(self, address: int, original: int) -> None:
        self._lasting.append((address, original))
        self.note_traps(self._lasting)

    def forget_traps(self) -> None:
        """But for the lasting ones."""
        if self._size > _WORD:
            self._size = _WORD
            os.ftruncate(self.fd, _WORD)
            self.note_traps(self._lasting)

    def remove_traps(self, pid: int) -> set[int]:
        """Gives their addresses. A thread that has sprung one stands `cpu.TRAP_ADVANCE` too far."""
        words = array.array("Q", os.pread(self.fd, os.fstat(self.fd).st_size, _WORD))
        restore(pid, zip(words[::2], words[1::2]))  # noqa: B905
        return set(words[::2])


class TrapLog:
    """The same for the children that the proxy traces by itself. Only the guardian reads it."""

    _RECORD = struct.Struct("<IQI")

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._pids: set[int] = set()
        weakref.finalize(self, os.close, fd)

    def _append(self, records: Iterable[tuple[int, int, int]]) -> None:
        os.pwrite(self.fd, b"".join(self._RECORD.pack(*it) for it in records), os.fstat(self.fd).st_size)

    def note(self, pid: int, originals: dict[int, bytes]) -> None:
        self._pids.add(pid)
        self._append((pid, at, int.from_bytes(code, "little")) for at, code in originals.items())

    def forget(self, pid: int) -> None:
        """The address 0 marks that."""
        self._pids.discard(pid)
        self._append([(pid, 0, 0)])
        if not self._pids:
            os.ftruncate(self.fd, 0)

    def remove_traps(self) -> None:
        traps: dict[int, list[tuple[int, int]]] = {}
        for pid, address, code in self._RECORD.iter_unpack(os.pread(self.fd, os.fstat(self.fd).st_size, 0)):
            traps[pid] = [*traps.get(pid, ()), (address, code)] if address else []
        for pid, originals in traps.items():
            restore(pid, originals)
