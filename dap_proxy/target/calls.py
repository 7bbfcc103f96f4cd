"""Runs system calls and C functions on a halted thread, and puts the thread back as it was.

Only general registers are set through the debugger, so this works alike with gdb and lldb.
"""

import contextlib
import errno
import functools
import mmap
import os
import signal
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence

import anyio

from dap_proxy.arch import assembler, cpu
from dap_proxy.arch.assembler import Expression
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.elf import PAGE
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process.libraries import Libraries
from dap_proxy.process.live import LiveProcess, SyscallState
from dap_proxy.target.interrupted import InterruptedCalls
from dap_proxy.target.run_loop import Goal, RunLoop
from dap_proxy.target.threads import Threads

_SCRATCH_BYTES, _SPARE_STACK_BYTES, _CALL_STACK_BYTES = 32 << 20, 8 << 20, 96 << 10
_SHORT_CALL_SECONDS = 2

# Runs the thread until it stands at this address, past the trap that ends the code.
Supervisor = Callable[[int], Awaitable[None]]
NO_EXECUTABLE_MEMORY = (
    "A security policy denies the program the executable memory that the debugger needs in it. "
    "Under SELinux, allow `execmem`: sudo setsebool deny_execmem off."
)


class Denied(UserError):
    """A security policy forbids a system call."""


class UntilSignal(Goal[StopEvent | bool]):
    """Runs until one thread gets a signal, or a condition holds. That thread passes breakpoints."""

    def __init__(
        self, loop: RunLoop, tid: int, only: Collection[int] | None, condition: Callable[[], object] = bool
    ) -> None:
        self._loop = loop
        self._tid = tid
        self._only = only
        self._condition = condition

    async def check(self) -> bool | None:
        return bool(self._condition()) or None

    def runnable(self) -> Collection[int] | None:
        return self._only

    async def accepts(self, event: StopEvent) -> bool:
        return event.tid == self._tid

    async def handle(self, event: StopEvent) -> StopEvent | None:
        if event.cause in (StopCause.SIGNAL, StopCause.EXEC):
            return event
        await self._loop.run_routine_hooks(event)
        return None


class Calls:
    def __init__(
        self,
        native: Debugger,
        threads: Threads,
        loop: RunLoop,
        process: LiveProcess,
        libraries: Libraries,
        interrupted: InterruptedCalls,
    ) -> None:
        self._native = native
        self._threads = threads
        self._loop = loop
        self._process = process
        self._libraries = libraries
        self._interrupted = interrupted
        # Memory that the program can run but not change. Call stubs take from its start for as long as they
        # run, and what stays takes from its end.
        self._free: range | None = None
        self._spare_stack = range(0)

    def address(self, name: str) -> int:
        address = self._libraries.exported(name)
        if address is None:
            raise UserError(f"The program has no function {name}, which the debugger needs to call.")
        return address

    def function(self, name: str) -> Expression:
        return assembler.value(self.address(name))

    async def syscall_of(self, tid: int) -> SyscallState | None:
        """The system call that a halted thread is in or just leaving, or is about to make again."""
        registers, size = await self._native.registers(tid), len(cpu.SYSCALL_INSTRUCTION)
        code = self._process.read_some(registers[cpu.PC] - size, 2 * size)
        if code[size:] == cpu.SYSCALL_INSTRUCTION:
            arguments = tuple(registers[name] for name in cpu.SYSCALL_ARGUMENTS)
            return SyscallState(
                registers[cpu.SYSCALL_NUMBER], arguments, registers[cpu.SP], registers[cpu.PC]
            )
        return self._process.syscall(tid) if code[:size] == cpu.SYSCALL_INSTRUCTION else None

    @contextlib.asynccontextmanager
    async def _borrow(self, tid: int) -> AsyncIterator[None]:
        saved, rewound = await self._interrupted.set_aside(tid)
        try:
            async with self._threads.borrow(tid):
                yield
        finally:
            if not self._native.is_over:
                with anyio.CancelScope(shield=True):
                    await self._native.set_registers(tid, saved)
                if rewound:
                    self._native.note_rewound(tid, rewound)

    @functools.cached_property
    def syscall_instruction(self) -> int:
        function = self.address("getppid")
        return function + self._process.read(function, 32).index(cpu.SYSCALL_INSTRUCTION)

    async def syscall(self, tid: int, number: Syscall, *arguments: int) -> int:
        """Safe wherever the thread stands."""
        instruction = self.syscall_instruction
        values = dict(zip(cpu.SYSCALL_ARGUMENTS, arguments, strict=False))
        async with self._borrow(tid):
            await self._native.set_registers(tid, {**values, cpu.SYSCALL_NUMBER: number, cpu.PC: instruction})
            await self._threads.step_instruction(tid)
            after = await self._native.registers(tid)
        result = after[cpu.RESULT] - 2**64 if after[cpu.RESULT] >= 2**63 else after[cpu.RESULT]
        if after[cpu.PC] == instruction or result < 0:
            cause = os.strerror(-result) if result < 0 else "a signal came between"
            kind = Denied if -result in (errno.EACCES, errno.EPERM) else UserError
            raise kind(f"The debugger cannot call {number.name.lower()} in the program: {cause}.")
        return result

    async def map(self, tid: int, size: int, protection: int, near: int = 0) -> range:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        start = await self.syscall(tid, Syscall.MMAP, near, size, protection, flags, -1, 0)
        return range(start, start + size)

    async def map_code(self, tid: int, size: int, near: int = 0) -> range:
        """Executable memory, at `near` if that is free. Raises UserError if the program may have none.

        Fill it with `LiveProcess.write`. It is no part of the heap, and is never writable to the program, nor
        made executable later, since SELinux or PR_SET_MDWE forbids each of those.
        """
        try:
            return await self.map(tid, size, mmap.PROT_READ | mmap.PROT_EXEC, near)
        except Denied as error:
            raise Denied(NO_EXECUTABLE_MEMORY) from error

    async def _room(self, tid: int, size: int) -> range:
        if self._free is None:
            self._free = await self.map_code(tid, _SCRATCH_BYTES)
        if size + PAGE > len(self._free):
            raise UserError("The request is too large to hand to the program.")
        return self._free

    async def reserve(self, tid: int, size: int) -> int:
        """The address of pages for code that stays in the program."""
        free = await self._room(tid, size)
        self._free = range(free.start, free.stop - size & -PAGE)
        return self._free.stop

    async def run(self, tid: int, body: Sequence[Expression], supervise: Supervisor) -> tuple[int, ...]:
        """Gives the local variables. A supervisor may run further calls on top of this one."""
        top = (await self._native.registers(tid))[cpu.SP]
        if top not in self._spare_stack and self._process.stack_room(tid, top) < _CALL_STACK_BYTES:
            writable = mmap.PROT_READ | mmap.PROT_WRITE
            self._spare_stack = self._spare_stack or await self.map(tid, _SPARE_STACK_BYTES, writable)
            top = self._spare_stack.stop
        code = assembler.call_stub(body, self.address("__errno_location"))
        free = await self._room(tid, len(code))
        self._process.write(free.start, code)
        self._free = free[len(code) :]
        try:
            async with self._borrow(tid):
                sp = top - cpu.RED_ZONE - assembler.STUB_FRAME & -64
                await self._native.set_registers(tid, {cpu.PC: free.start, cpu.SP: sp, cpu.RESULT: 0})
                await supervise(free.start + len(code))
                data = self._process.read(sp - assembler.LOCALS_BELOW, 8 * assembler.LOCALS)
                return struct.unpack(f"<{assembler.LOCALS}Q", data)
        finally:
            self._free = range(free.start, self._free.stop)

    async def has_reached(self, outcome: StopEvent | bool | None, end: int) -> bool:
        """Whether `UntilSignal` has ended at the trap that ends a call stub."""
        if not isinstance(outcome, StopEvent) or outcome.detail != signal.SIGTRAP:
            return False
        return (await self._native.registers(outcome.tid))[cpu.PC] == end

    async def call(self, tid: int, *body: Expression, alone: bool = True) -> tuple[int, ...]:
        """For C functions that end soon, and may be abandoned halfway if they do not."""

        async def supervise(end: int) -> None:
            goal = UntilSignal(self._loop, tid, [tid] if alone else None)
            if not await self.has_reached(await self._loop.run(goal, _SHORT_CALL_SECONDS), end):
                raise UserError("A call that the debugger made in the program did not return.")

        return await self.run(tid, body, supervise)

    async def result_of(self, tid: int, expression: Expression) -> int:
        return (await self.call(tid, assembler.Local(0).set(expression)))[0]
