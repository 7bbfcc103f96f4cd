"""Trap instructions written straight into the program's code, thousands in a millisecond."""

import bisect
import itertools
from collections.abc import Collection, Iterable

from dap_proxy.arch import cpu
from dap_proxy.native.journal import Journal
from dap_proxy.process.live import LiveProcess

# Code is read and written here in units as long as a trap.
_TRAP, _UNIT = int.from_bytes(cpu.TRAP_INSTRUCTION, "little"), len(cpu.TRAP_INSTRUCTION)
_BLOCK_BYTES = 32 << 10


class TrapBytes:
    """`breakpoints` are the addresses of the debugger's own, which it may be taking out or putting back."""

    def __init__(self, process: LiveProcess, journal: Journal) -> None:
        self._process = process
        self._journal = journal
        self._originals: dict[int, int] = {}
        self._ever: set[int] = set()

    @property
    def addresses(self) -> Collection[int]:
        return self._originals.keys()

    def was_inserted(self, address: int) -> bool:
        """A thread may report a trap after its removal."""
        return address in self._ever

    def insert(self, addresses: Iterable[int], breakpoints: Collection[int]) -> None:
        self._rewrite(dict.fromkeys(addresses, _TRAP), breakpoints)

    def remove(self, addresses: Iterable[int], breakpoints: Collection[int]) -> None:
        self._rewrite({at: self._originals[at] for at in addresses if at in self._originals}, breakpoints)

    def forget(self, span: range) -> None:
        """For code that has been unmapped, and whose addresses another library may get."""
        self._originals = {at: unit for at, unit in self._originals.items() if at not in span}
        self._ever = {at for at in self._ever if at not in span}
        self._journal.forget_traps()
        self._journal.note_traps(self._originals.items())

    def _rewrite(self, new: dict[int, int], breakpoints: Collection[int]) -> None:
        """Writes in blocks, none of which spans a breakpoint."""
        edges = sorted(breakpoints) if new else []
        for _, group in itertools.groupby(
            sorted(new), lambda at: (at // _BLOCK_BYTES, bisect.bisect(edges, at))
        ):
            addresses = list(group)
            start, size = addresses[0], addresses[-1] + _UNIT - addresses[0]
            block = bytearray(self._process.read_some(start, size))
            units = memoryview(block).cast("B" if _UNIT == 1 else "I")
            if new[start] != _TRAP:
                for address in addresses:
                    del self._originals[address]
            elif len(block) == size:
                # The program's own traps stay its own.
                originals = {
                    at: it
                    for at in addresses
                    if (it := units[(at - start) // _UNIT]) & cpu.TRAP_MASK != _TRAP
                }
                addresses = list(originals)
                self._journal.note_traps(originals.items())
                self._originals |= originals
                self._ever.update(originals)
            if len(block) == size:
                for address in addresses:
                    units[(address - start) // _UNIT] = new[address]
                self._process.write(start, bytes(block))
