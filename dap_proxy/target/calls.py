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

from dap_proxy.arch import assembler, cpu, encoding
from dap_proxy.arch.assembler import Expression
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.elf import PAGE, PT_LOAD
from dap_proxy.binary.unwind import Registers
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
_LASTING_LIBRARIES = ("libc.so", "libc-2", "libm.so", "libm-2", "ld-")

# Runs the thread until it stands at this address, having met the trap that ends the code.
Supervisor = Callable[[int], Awaitable[None]]
NO_EXECUTABLE_MEMORY = (
    "A security policy denies the program the executable memory that the debugger needs in it. "
    "Under SELinux, allow `execmem`: sudo setsebool deny_execmem off."
)


def _end_of(start: int, code: bytes) -> int:
    """Where a thread stands after the trap that the code ends with."""
    return start + len(code) - len(cpu.TRAP_INSTRUCTION) + cpu.TRAP_ADVANCE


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
        return self._process.halted_syscall(tid, await self._native.registers(tid))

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

    @functools.cached_property
    def syscall_stub(self) -> int:
        """The address of `encoding.syscall_stub`, or 0.

        It has to be there before any memory can be mapped, so it fills up a library's last page.
        """
        code = encoding.syscall_stub()
        for library in self._libraries if code else ():
            for segment in library.elf.segments if library.name.startswith(_LASTING_LIBRARIES) else ():
                start = library.bias + segment.address + segment.size + 15 & -16
                is_code = any(start - 16 in span for span in library.code)
                if segment.kind == PT_LOAD and is_code and -start % PAGE >= len(code):
                    with contextlib.suppress(UserError):
                        self._process.write(start, code)
                        return start
        return 0

    async def _keeping_vectors(self, tid: int) -> Registers:
        """The registers with which `syscall_stub` takes the thread's system call. Empty if it need not."""
        if not encoding.syscall_stub() or await self.syscall_of(tid) or not self.syscall_stub:
            return {}
        if self._spare_stack:
            return {cpu.PC: self.syscall_stub, encoding.SAVE_AREA: self._spare_stack.start}
        sp = (await self._native.registers(tid))[cpu.SP] - assembler.STUB_FRAME
        has_room = self._process.stack_room(tid, sp + assembler.STUB_FRAME) >= _CALL_STACK_BYTES
        return {cpu.PC: self.syscall_stub, encoding.SAVE_AREA: sp, cpu.SP: sp} if has_room else {}

    async def syscall(self, tid: int, number: Syscall, *arguments: int) -> int:
        """Safe wherever the thread stands."""
        instruction, in_stub = self.syscall_instruction, await self._keeping_vectors(tid)
        values = dict(zip(cpu.SYSCALL_ARGUMENTS, arguments, strict=False))
        values |= {cpu.SYSCALL_NUMBER: number, cpu.PC: instruction, **in_stub}
        async with self._borrow(tid):
            await self._native.set_registers(tid, values)
            if in_stub:
                await self._finish(tid, [tid], _end_of(self.syscall_stub, encoding.syscall_stub()))
            else:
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

    async def _spare(self, tid: int) -> range:
        writable = mmap.PROT_READ | mmap.PROT_WRITE
        self._spare_stack = self._spare_stack or await self.map(tid, _SPARE_STACK_BYTES, writable)
        return self._spare_stack

    async def _room(self, tid: int, size: int) -> range:
        if self._free is None:
            self._free = await self.map_code(tid, _SCRATCH_BYTES)
            if encoding.syscall_stub():
                # A thread on a small stack would later have nowhere to keep its vectors.
                await self._spare(tid)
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
            top = (await self._spare(tid)).stop
        code = assembler.call_stub(body, self.address("__errno_location"))
        free = await self._room(tid, len(code))
        self._process.write(free.start, code)
        self._free = free[len(code) :]
        try:
            async with self._borrow(tid):
                sp = top - cpu.RED_ZONE - assembler.STUB_FRAME & -64
                await self._native.set_registers(tid, {cpu.PC: free.start, cpu.SP: sp, cpu.RESULT: 0})
                await supervise(_end_of(free.start, code))
                data = self._process.read(sp - assembler.LOCALS_BELOW, 8 * assembler.LOCALS)
                return struct.unpack(f"<{assembler.LOCALS}Q", data)
        finally:
            self._free = range(free.start, self._free.stop)

    async def has_reached(self, outcome: StopEvent | bool | None, end: int) -> bool:
        """Whether `UntilSignal` has ended at the trap that ends a call stub."""
        if not isinstance(outcome, StopEvent) or outcome.detail != signal.SIGTRAP:
            return False
        return (await self._native.registers(outcome.tid))[cpu.PC] == end

    async def _finish(self, tid: int, only: Collection[int] | None, end: int) -> None:
        outcome = await self._loop.run(UntilSignal(self._loop, tid, only), _SHORT_CALL_SECONDS)
        if not await self.has_reached(outcome, end):
            raise UserError("A call that the debugger made in the program did not return.")

    async def call(self, tid: int, *body: Expression, alone: bool = True) -> tuple[int, ...]:
        """For C functions that end soon, and may be abandoned halfway if they do not."""
        return await self.run(tid, body, functools.partial(self._finish, tid, [tid] if alone else None))

    async def result_of(self, tid: int, expression: Expression) -> int:
        return (await self.call(tid, assembler.Local(0).set(expression)))[0]
