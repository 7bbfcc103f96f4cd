"""Runs system calls and C functions on a halted thread, and puts the thread back as it was.

Only general registers are set through the debugger, so this works alike with gdb and lldb.
"""

import contextlib
import errno
import itertools
import mmap
import os
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence

from dap_proxy.arch import assembler
from dap_proxy.binary.unwind import Registers
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Libraries
from dap_proxy.process.live import LiveProcess, Syscall
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind

SYS_MMAP, SYS_MPROTECT, SYS_RT_SIGACTION, SYS_RT_SIGPROCMASK, SYS_RESTART = 9, 10, 13, 14, 219
RED_ZONE = 128
SYSCALL = b"\x0f\x05"
_SCRATCH, _SPARE_STACK, _CALL_STACK_BYTES = 64 << 20, 8 << 20, 96 << 10
# What the kernel leaves in rax of a system call that it means to restart; the last, through SYS_RESTART.
_RESTARTS = tuple(2**64 - code for code in (512, 513, 514, 516))
_RESTART_UNLESS_HANDLED = _RESTARTS[2]
# By signal(7): socket calls with a timeout, epoll, System V semaphores, sigtimedwait and io_getevents.
_NEVER_RESTARTED = {0, 1, 19, 20, *range(42, 48), 288, 299, 232, 281, 441, 65, 220, 128, 208}
_WRAPPER_FRAMES = 5

# Runs the thread until it stands at this address, past the int3 that ends the code.
Supervisor = Callable[[int], Awaitable[None]]


class Calls:
    def __init__(self, native: Debugger, process: LiveProcess, libraries: Libraries) -> None:
        self._native = native
        self._process = process
        self._libraries = libraries
        self._scratch = self._free = 0
        self._spare_stack = range(0)

    def function(self, name: str) -> int:
        address = self._libraries.exported(name)
        if address is None:
            raise UserError(f"The program has no function {name}, which the debugger needs to call.")
        return address

    async def syscall_of(self, tid: int) -> Syscall | None:
        """The system call that a halted thread is in, or is about to make again after an injected call."""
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

    async def restart_interrupted(self, threads: Iterable[int]) -> None:
        """A halt makes some system calls fail with EINTR. Python tries those again; native code may not."""
        for tid in threads:
            call = self._process.syscall(tid)
            if call and call.number in _NEVER_RESTARTED:
                frames = backtrace(self._process, self._libraries, {"rip": call.pc, "rsp": call.sp})
                kinds = (kind_of(frame.library) for frame in itertools.islice(frames, _WRAPPER_FRAMES))
                is_pythons = next((it for it in kinds if it is not Kind.SYSTEM), None) is Kind.INTERPRETER
                if not is_pythons and (await self._native.registers(tid))["rax"] == 2**64 - errno.EINTR:
                    await self._native.set_registers(tid, {"rax": _RESTART_UNLESS_HANDLED})

    async def _map(self, tid: int, size: int, protection: int) -> int:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        return await self.syscall(tid, SYS_MMAP, 0, size, protection, flags, -1, 0)

    async def _place(self, tid: int, make: Callable[[int], tuple[bytes, int]]) -> tuple[int, int]:
        """Writes code where the program can run it but not change it. Gives its entry point and its end."""
        if not self._scratch:
            self._scratch = self._free = await self._map(tid, _SCRATCH, mmap.PROT_READ | mmap.PROT_EXEC)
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

    async def _spare_top(self, tid: int) -> int:
        if not self._spare_stack:
            start = await self._map(tid, _SPARE_STACK, mmap.PROT_READ | mmap.PROT_WRITE)
            self._spare_stack = range(start, start + _SPARE_STACK)
        return self._spare_stack.stop

    async def run(self, tid: int, calls: Sequence[assembler.Call], supervise: Supervisor) -> tuple[int, ...]:
        """Gives the slots. A supervisor may run further calls on top of these."""
        find_errno = self.function("__errno_location")
        top = (await self._native.registers(tid))["rsp"]
        if top not in self._spare_stack and self._process.stack_room(tid, top) < _CALL_STACK_BYTES:
            top = await self._spare_top(tid)
        free = self._free
        entry, end = await self._place(tid, lambda address: assembler.call_stub(calls, address, find_errno))
        try:
            async with self._borrow(tid):
                sp = top - RED_ZONE - assembler.FRAME & -64
                await self._native.set_registers(tid, {"rip": entry, "rsp": sp, "rax": 0})
                self._native.release(tid)
                await supervise(end)
                return struct.unpack(f"<{assembler.SLOTS}Q", self._process.read(sp, 8 * assembler.SLOTS))
        finally:
            self._free = free or self._scratch
