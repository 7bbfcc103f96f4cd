"""Memory for filters: their code within reach of each site, and one page of data for all."""

import mmap

from dap_proxy.arch import cpu
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.elf import PAGE
from dap_proxy.errors import UserError
from dap_proxy.native.journal import Journal
from dap_proxy.process.live import LiveProcess
from dap_proxy.target.calls import Calls

_CHUNK_BYTES = 64 << 10
_MADV_WIPEONFORK = 18


class FilterMemory:
    """Each `tid` here is a thread that can be borrowed for system calls."""

    def __init__(self, process: LiveProcess, calls: Calls, journal: Journal) -> None:
        self._process = process
        self._calls = calls
        self._journal = journal
        self._free_code: list[range] = []
        self._data = range(0)
        self._words = 1

    async def switch(self, tid: int) -> int:
        """The address of a word that is 0 wherever no debugger is left to catch a filter's fault.

        The kernel clears it in a child. It looks like a trap, so the journal clears it if the proxy dies.
        """
        if not self._data:
            data = await self._calls.map(tid, PAGE, mmap.PROT_READ | mmap.PROT_WRITE)
            await self._calls.syscall(tid, Syscall.MADVISE, data.start, PAGE, _MADV_WIPEONFORK)
            self._journal.note_lasting_trap(data.start, 0)
            self._process.write(data.start, cpu.TRAP_INSTRUCTION)
            self._data = data
        return self._data.start

    async def new_word(self, tid: int) -> int:
        await self.switch(tid)
        if 8 * self._words == PAGE:
            raise UserError("There is no room for another hit count.")
        self._words += 1
        return self._data[8 * (self._words - 1)]

    async def code_near(self, tid: int, site: int, reach: int) -> range:
        """Free bytes, of which `take` then keeps the first."""
        for free in self._free_code:
            if abs(free.start - site) < reach and len(free) > _CHUNK_BYTES // 2:
                return free
        # The top of a gap, where the kernel would put it too. The heap grows up from the bottom of one.
        tops = [gap.stop - _CHUNK_BYTES for gap in self._process.gaps() if len(gap) >= _CHUNK_BYTES]
        address = min(tops, key=lambda top: abs(top - site), default=0)
        if abs(address - site) < reach:
            self._free_code.append(free := await self._calls.map_code(tid, _CHUNK_BYTES, address))
            if free.start == address:
                return free
        raise UserError("There is no free memory near the breakpoint.")

    def take(self, free: range, code: bytes) -> None:
        if len(code) > len(free):
            raise UserError("The condition is too long.")
        self._process.write(free.start, code)
        self._free_code[self._free_code.index(free)] = free[len(code) + 63 & -64 :]
