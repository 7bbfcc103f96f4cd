"""The C library's functions that start a process, and running a thread through one of them alone.

A child would inherit a step's traps, with no debugger to catch it. And gdb and lldb halt the other threads
around a fork without saying so, which makes some of their system calls fail. A child that is to be followed
returns through a stub, and waits there until it is traced.
"""

import os
from collections.abc import Callable

from attrs import frozen

from dap_proxy.arch import cpu, fork_stub
from dap_proxy.binary.unwind import FUNCTION_ENTRY
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process import procfs
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.target.calls import Calls, UntilSignal
from dap_proxy.target.run_loop import RunLoop
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.target.threads import Threads

_FORK_SECONDS = 5
_CLONE_THREAD = 0x10000
_FORKING_CALLS = cpu.syscalls("CLONE", "FORK", "VFORK", "CLONE3")
_FIRST, _, _THIRD = cpu.ARGUMENTS[:3]
# These mostly do something else, so they are watched only during a step. Each has the condition on which it
# starts a process, for the debugger and for the proxy.
GENERAL_FUNCTIONS = {
    "clone": (f"(${_THIRD} & {_CLONE_THREAD}) == 0", lambda registers: not registers[_THIRD] & _CLONE_THREAD),
    "syscall": (
        " || ".join(f"${_FIRST} == {number:d}" for number in _FORKING_CALLS),
        lambda registers: registers[_FIRST] in _FORKING_CALLS,
    ),
}


def is_c_library(library: Library) -> bool:
    return bool(library.name.startswith("libc") and library.exported("gnu_get_libc_version"))


def entry_points(libc: Library) -> dict[int, bool]:
    """With each, whether the child goes on in the caller.

    `_Fork` is `fork` without its handlers, which may wait for other threads.
    """
    names = ("_Fork" if libc.exported("_Fork") else "fork", "vfork", "posix_spawn", "posix_spawnp")
    return {libc.bias + at: name == names[0] for name in names for at in libc.symbols.every_version(name)}


@frozen
class Birth:
    """A child that waits in the stub, or is on its way there."""

    pid: int
    stub: range
    # The stack pointer and the address that it should return with.
    sp: int
    back: int

    async def end_wait(self, native: Debugger) -> None:
        """For the halted child."""
        registers = await native.registers(self.pid)
        if registers[cpu.PC] in self.stub:
            await native.set_registers(self.pid, {cpu.PC: self.back, cpu.SP: self.sp, cpu.RESULT: 0})
        elif cpu.LINK:
            # The return address may be anywhere by now, and signed.
            LiveProcess(self.pid).write(self.stub.start, fork_stub.code(self.back, 0, waits=False))
        elif (child := LiveProcess(self.pid)).integer(self.sp - 8) == self.stub.start:
            child.write(self.sp - 8, self.back.to_bytes(8, "little"))


class Forks:
    def __init__(
        self,
        native: Debugger,
        threads: Threads,
        sites: Sites,
        loop: RunLoop,
        process: LiveProcess,
        calls: Calls,
    ) -> None:
        self._native = native
        self._threads = threads
        self._sites = sites
        self._loop = loop
        self._process = process
        self._calls = calls
        self._stub = 0

    async def _divert(self, tid: int, sp: int, back: int) -> range:
        code = fork_stub.code(back, os.getpid() if procfs.yama_scope() == 1 else 0)
        self._stub = self._stub or await self._calls.reserve(tid, len(code))
        self._process.write(self._stub, code)
        if cpu.LINK:
            await self._native.set_registers(tid, {cpu.LINK: self._stub})
        else:
            self._process.write(sp - 8, self._stub.to_bytes(8, "little"))
        return range(self._stub, self._stub + len(code))

    async def run_through(self, tid: int, adopt: Callable[[Birth], None] | None) -> None:
        """Takes a thread from such a function's first instruction to its return. The others are halted."""
        native, returned = self._native, list[int]()

        async def on_return(tid: int) -> None:
            returned.append((await native.registers(tid))[cpu.RESULT] % 2**32)

        caller = FUNCTION_ENTRY.caller(await native.registers(tid), self._process.integer)
        sp, back = caller[cpu.SP], caller[cpu.PC]
        if back == self._stub:
            # The debugger has reported the hit again, and the thread is being taken through already.
            return
        # A shadow stack would not match.
        stub = (
            await self._divert(tid, sp, back) if adopt and not self._process.has_shadow_stack(tid) else None
        )
        hook = Hook(back, on_return, tid=tid, is_routine=True, is_inherited=False)
        await self._sites.add(hook)
        try:
            self._threads.release(tid)
            outcome = await self._loop.run(
                UntilSignal(self._loop, tid, [tid], lambda: returned), _FORK_SECONDS
            )
            if isinstance(outcome, StopEvent) and outcome.cause is StopCause.SIGNAL:
                self._threads.release(tid, outcome.detail)
            if adopt and stub and returned and returned[0] < 2**31:
                adopt(Birth(returned[0], stub, sp, back))
        finally:
            if not native.is_over:
                await self._sites.remove(hook)
