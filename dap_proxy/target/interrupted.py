"""Restarts the system calls that fail with EINTR only because a debugger is attached.

Linux breaks some calls off whenever their thread is halted, or gets a signal that the program ignores.
The other way round, it no longer breaks off a call for a signal once the thread has been borrowed.
"""

import itertools
import time
from collections.abc import Collection

from dap_proxy.arch import cpu, ptrace
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.unwind import Registers
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import Rewound
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Libraries
from dap_proxy.process.live import EPOLL_WAITS, LiveProcess, SyscallState
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind

_WRAPPER_FRAMES = 5
_SIZE = len(cpu.SYSCALL_INSTRUCTION)
_TIMEOUT = cpu.SYSCALL_ARGUMENTS[3]
# The kernel reads a timeout from the lower half of its register. The upper half marks a restarted call.
_RESTARTED = 0xDA9 << 32
# Any signal handler ends these, whatever its flags.
_SLEEPS = cpu.syscalls(
    "PPOLL", "PSELECT6", "RT_SIGSUSPEND", "NANOSLEEP", "CLOCK_NANOSLEEP", "RESTART_SYSCALL"
)


class InterruptedCalls:
    def __init__(self, native: Debugger, process: LiveProcess, libraries: Libraries) -> None:
        self._native = native
        self._process = process
        self._libraries = libraries
        self._deadlines: dict[int, float] = {}
        # Where the kernel forgets a halted thread's call: the one that each was last seen asleep in.
        self._asleep: dict[int, SyscallState] = {}

    def note(self, tids: Collection[int] | None) -> None:
        """Before these threads, or all, are halted."""
        for tid in () if ptrace.REMEMBERS_SYSCALL else self._process.threads() if tids is None else tids:
            if call := self._process.syscall(tid):
                self._asleep[tid] = call
            elif not self._process.halted_at(tid):
                self._asleep.pop(tid, None)

    def waits_for_thread(self, tid: int) -> bool:
        """Whether a halted thread, if it were resumed, would only go on waiting for another one."""
        call = self._process.syscall(tid) if ptrace.REMEMBERS_SYSCALL else self._asleep.get(tid)
        if not call or call.number != Syscall.FUTEX or call.arguments[3]:
            return False
        is_in_call = ptrace.REMEMBERS_SYSCALL or self._process.halted_at(tid) == (call.sp, call.pc - _SIZE)
        return is_in_call and self._process.is_asleep_in(call)

    async def _recall(self, tid: int) -> SyscallState | None:
        """The kernel answers sooner than the debugger, and few threads stand just after a call."""
        seen, place = self._asleep.pop(tid, None), self._process.halted_at(tid)
        if not place or self._process.read_some(place[1] - _SIZE, _SIZE) != cpu.SYSCALL_INSTRUCTION:
            return None
        return self._process.recall(await self._native.registers(tid), seen)

    async def restart(self, halted: Collection[int]) -> None:
        """For threads that are about to run. Any of them may take a signal that another waits for."""
        native = self._native
        for tid in halted:
            call = self._process.syscall(tid) if ptrace.REMEMBERS_SYSCALL else await self._recall(tid)
            if (
                not call
                or call.number not in cpu.NEVER_RESTARTED
                or await self._is_pythons(tid, call.pc, call.sp)
            ):
                continue
            if (registers := await native.registers(tid))[cpu.RESULT] == cpu.EINTR:
                changes = {**ptrace.restarting(registers, call.first_argument), **self._time_left(tid, call)}
                await native.set_registers(tid, changes)
        for tid, rewound in list(native.rewound.items()):
            if changes := await self._broken_off(tid, rewound):
                await native.set_registers(tid, changes)
            if changes or tid in halted:
                del native.rewound[tid]

    async def set_aside(self, tid: int) -> tuple[Registers, Rewound | None]:
        """For a thread that is to be borrowed: the registers to give it back, and the call that it is in."""
        rewound, seen = self._native.rewound.pop(tid, None), self._asleep.get(tid)
        await self.restart([tid])
        saved = dict(await self._native.registers(tid))
        if saved[cpu.RESULT] in ptrace.RESTARTS and (call := self._process.syscall(tid)):
            rewound = Rewound(call.pc, saved[cpu.RESULT], self._process.signals(tid).blocked)
            # The kernel's own restart would hit the borrowed pc.
            saved = ptrace.rewound(saved, call.number)
        elif seen and seen == SyscallState.of({**saved, cpu.PC: saved[cpu.PC] + _SIZE}):
            result = ptrace.RESTART_UNLESS_HANDLED if seen.number in _SLEEPS else ptrace.RESTART_IF_ASKED
            rewound = Rewound(seen.pc, result, self._process.signals(tid).blocked)
            if seen.number == Syscall.NANOSLEEP or (
                seen.number == Syscall.CLOCK_NANOSLEEP and not seen.arguments[1]
            ):
                # The time is relative, and only the kernel knows how much of it is left.
                saved[cpu.SYSCALL_NUMBER] = Syscall.RESTART_SYSCALL
        changes = await self._broken_off(tid, rewound) if rewound else {}
        return saved | changes, None if changes else rewound

    async def _broken_off(self, tid: int, call: Rewound) -> Registers:
        """The changes that end a call with EINTR, if a signal has come for which the kernel would."""
        signals = self._process.signals(tid)
        pending = signals.own | (signals.shared if tid == self._process.pid else 0)
        if not pending & signals.caught & ~call.blocked or call.result == ptrace.RESTART_ALWAYS:
            return {}
        registers = await self._native.registers(tid)
        if call.pc - registers[cpu.PC] not in (0, _SIZE):
            return {}
        # That depends on the handler's SA_RESTART, which Python does not set.
        if call.result == ptrace.RESTART_IF_ASKED and not await self._is_pythons(
            tid, call.pc, registers[cpu.SP]
        ):
            return {}
        return {cpu.PC: call.pc, cpu.RESULT: cpu.EINTR}

    async def _is_pythons(self, tid: int, pc: int, sp: int) -> bool:
        """Python tries again by itself, and knows how much of the timeout is left."""
        registers = await self._native.registers(tid) if cpu.LINK else {cpu.PC: pc, cpu.SP: sp}
        frames = backtrace(self._process, self._libraries, registers)
        kinds = (kind_of(frame.library) for frame in itertools.islice(frames, _WRAPPER_FRAMES))
        return next((kind for kind in kinds if kind is not Kind.SYSTEM), None) is Kind.INTERPRETER

    def _time_left(self, tid: int, call: SyscallState) -> dict[str, int]:
        """An epoll timeout starts anew once only, or frequent halts would keep it from ever running out."""
        if call.number not in EPOLL_WAITS:
            return {}
        milliseconds = call.arguments[3] % 2**32
        if milliseconds >= 2**31:
            return {}
        if call.arguments[3] - milliseconds != _RESTARTED or tid not in self._deadlines:
            self._deadlines[tid] = time.monotonic() + milliseconds / 1000
        return {_TIMEOUT: _RESTARTED + max(0, round(1000 * (self._deadlines[tid] - time.monotonic())))}
