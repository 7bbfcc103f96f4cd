"""Restarts the system calls that fail with EINTR only because a debugger is attached.

Linux breaks some calls off whenever their thread is halted, or gets a signal that the program ignores.
"""

import errno
import itertools
import time
from collections.abc import Collection

from dap_proxy.arch import cpu, ptrace
from dap_proxy.arch.cpu import Syscall
from dap_proxy.native.debugger import Debugger
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Libraries
from dap_proxy.process.live import LiveProcess, SyscallState
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind

_WRAPPER_FRAMES = 5
_TIMEOUT = cpu.SYSCALL_ARGUMENTS[3]
# The kernel reads a timeout from the lower half of its register. The upper half marks a restarted call.
_RESTARTED = 0xDA9 << 32


class InterruptedCalls:
    def __init__(self, native: Debugger, process: LiveProcess, libraries: Libraries) -> None:
        self._native = native
        self._process = process
        self._libraries = libraries
        self._deadlines: dict[int, float] = {}

    async def restart(self, halted: Collection[int]) -> None:
        for tid in halted:
            call = self._process.syscall(tid)
            if not call or call.number not in cpu.NEVER_RESTARTED or self._is_pythons(call):
                continue
            if (await self._native.registers(tid))[cpu.RESULT] == 2**64 - errno.EINTR:
                changes = {cpu.RESULT: ptrace.RESTART_UNLESS_HANDLED, **self._time_left(tid, call)}
                await self._native.set_registers(tid, changes)

    def _is_pythons(self, call: SyscallState) -> bool:
        """Python tries again by itself, and knows how much of the timeout is left."""
        frames = backtrace(self._process, self._libraries, {cpu.PC: call.pc, cpu.SP: call.sp})
        kinds = (kind_of(frame.library) for frame in itertools.islice(frames, _WRAPPER_FRAMES))
        return next((kind for kind in kinds if kind is not Kind.SYSTEM), None) is Kind.INTERPRETER

    def _time_left(self, tid: int, call: SyscallState) -> dict[str, int]:
        """An epoll timeout starts anew once only, or frequent halts would keep it from ever running out."""
        if call.number not in (Syscall.EPOLL_WAIT, Syscall.EPOLL_PWAIT):
            return {}
        milliseconds = call.arguments[3] % 2**32
        if milliseconds >= 2**31:
            return {}
        if call.arguments[3] - milliseconds != _RESTARTED or tid not in self._deadlines:
            self._deadlines[tid] = time.monotonic() + milliseconds / 1000
        return {_TIMEOUT: _RESTARTED + max(0, round(1000 * (self._deadlines[tid] - time.monotonic())))}
