"""Runs system calls and C functions on a halted thread, and puts the thread back as it was.

Only general registers are set through the debugger, so this works alike with gdb and lldb.
"""

import contextlib
import mmap
import os
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from dap_proxy.binary.unwind import Registers
from dap_proxy.control import assembler
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.process.libraries import Libraries
from dap_proxy.process.live import LiveProcess, Syscall

SYS_MMAP, SYS_MPROTECT, SYS_RT_SIGACTION, SYS_RT_SIGPROCMASK, SYS_RESTART = 9, 10, 13, 14, 219
RED_ZONE = 128
SYSCALL = b"\x0f\x05"
_SCRATCH = 64 << 20
# What the kernel leaves in rax of a system call that it means to restart; the last, through SYS_RESTART.
_RESTARTS = tuple(2**64 - code for code in (512, 513, 514, 516))

# Runs the thread until it stands at this address, past the int3 that ends the code.
Supervisor = Callable[[int], Awaitable[None]]


class Calls:
    def __init__(self, native: Debugger, process: LiveProcess, libraries: Libraries) -> None:
        self._native = native
        self._process = process
        self._libraries = libraries
        self._scratch = self._free = 0

    def function(self, name: str) -> int:
        address = self._libraries.exported(name)
        if address is None:
            raise UserError(f"The program has no function {name}, which the debugger needs to call.")
        return address

    async def syscall_of(self, tid: int) -> Syscall | None:
        """The system call that a halted thread is in, or is about to make again after an interlude."""
        registers = await self._native.registers(tid)
        if self._process.read_some(registers["rip"], 2) == SYSCALL:
            return Syscall(registers["rax"], (registers["rdi"],), registers["rsp"], registers["rip"])
        return self._process.syscall(tid) if registers["rax"] in _RESTARTS else None

    @contextlib.asynccontextmanager
    async def _borrow(self, tid: int) -> AsyncIterator[Registers]:
        native = self._native
        saved, was_parked = dict(await native.registers(tid)), tid in native.parked
        if saved["rax"] in _RESTARTS and (syscall := self._process.syscall(tid)):
            # The kernel's own restart would hit the borrowed pc, so do as it would: back to the instruction.
            saved.update(
                rip=saved["rip"] - 2, rax=SYS_RESTART if saved["rax"] == _RESTARTS[-1] else syscall.number
            )
        # A hit that waits for its turn is none of the call's business.
        waiting = [halt for halt in native.halts if halt.tid == tid]
        for halt in waiting:
            native.halts.remove(halt)
        try:
            yield saved
        finally:
            native.halts.extendleft(reversed(waiting))
            if not native.is_over:
                await native.halt([tid])
                await native.set_registers(tid, saved)
            (native.parked.add if was_parked else native.parked.discard)(tid)

    async def syscall(self, tid: int, number: int, *arguments: int) -> int:
        """Safe wherever the thread stands. Raises OSError."""
        function = self.function("getppid")
        instruction = function + self._process.read(function, 32).index(SYSCALL)
        async with self._borrow(tid):
            values = dict(zip(("rdi", "rsi", "rdx", "r10", "r8", "r9"), arguments, strict=False))
            await self._native.set_registers(tid, {**values, "rax": number, "rip": instruction})
            await self._native.step_instruction(tid)
            after = await self._native.registers(tid)
        result = after["rax"] - 2**64 if after["rax"] >= 2**63 else after["rax"]
        if after["rip"] != instruction + 2 or result < 0:
            raise OSError(-result, os.strerror(abs(result)))
        return result

    async def _place(self, tid: int, make: Callable[[int], tuple[bytes, int]]) -> tuple[int, int]:
        """Writes code where the program can run it but not change it. Gives its entry point and its end."""
        if not self._scratch:
            protection, flags = mmap.PROT_READ | mmap.PROT_EXEC, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            self._scratch = self._free = await self.syscall(
                tid, SYS_MMAP, 0, _SCRATCH, protection, flags, -1, 0
            )
        code, entry = make(self._free)
        if self._free + len(code) > self._scratch + _SCRATCH:
            raise UserError("The request is too large to hand to the program.")
        self._process.write(self._free, code)
        end = self._free + len(code)
        self._free = end + 15 & ~15
        return entry, end

    async def define(self, tid: int, calls: Sequence[assembler.Call]) -> int:
        """A C function that stays in the program."""
        return (await self._place(tid, lambda address: assembler.function(calls, address)))[0]

    async def run(self, tid: int, calls: Sequence[assembler.Call], supervise: Supervisor) -> tuple[int, ...]:
        """Gives the slots. A supervisor may run further calls on top of these."""
        errno = self.function("__errno_location")
        free = self._free
        entry, end = await self._place(tid, lambda address: assembler.interlude(calls, address, errno))
        try:
            async with self._borrow(tid) as saved:
                sp = saved["rsp"] - RED_ZONE - assembler.FRAME & -64
                await self._native.set_registers(tid, {"rip": entry, "rsp": sp, "rax": 0})
                self._native.release(tid)
                await supervise(end)
                return struct.unpack(f"<{assembler.SLOTS}Q", self._process.read(sp, 8 * assembler.SLOTS))
        finally:
            self._free = free or self._scratch
