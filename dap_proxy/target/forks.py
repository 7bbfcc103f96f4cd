"""The C library's functions that start a process, and running a thread through one of them alone.

A child would inherit a step's traps, with no debugger to catch it. And gdb and lldb halt the other threads
around a fork without saying so, which makes some of their system calls fail.
"""

from dap_proxy.arch import cpu
from dap_proxy.arch.cpu import Syscall
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.target.calls import UntilSignal
from dap_proxy.target.run_loop import RunLoop
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.target.threads import Threads

_FORK_SECONDS = 5
_CLONE_THREAD = 0x10000
_FORKING_CALLS = (Syscall.CLONE, Syscall.FORK, Syscall.VFORK, Syscall.CLONE3)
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


def entry_points(libc: Library) -> set[int]:
    """`_Fork` is `fork` without its handlers, which may wait for other threads."""
    names = ("_Fork" if libc.exported("_Fork") else "fork", "vfork", "posix_spawn", "posix_spawnp")
    return {libc.bias + address for name in names for address in libc.symbols.every_version(name)}


async def run_through(
    tid: int, native: Debugger, threads: Threads, sites: Sites, loop: RunLoop, process: LiveProcess
) -> None:
    """Takes a thread from such a function's first instruction to its return. The others must be halted."""
    returned: list[int] = []

    async def on_return(tid: int) -> None:
        returned.append(tid)

    back = process.integer(cpu.return_address_slot(await native.registers(tid)))
    hook = Hook(back, on_return, tid=tid, is_routine=True)
    await sites.add(hook)
    try:
        threads.release(tid)
        outcome = await loop.run(UntilSignal(loop, tid, [tid], lambda: returned), _FORK_SECONDS)
        if isinstance(outcome, StopEvent) and outcome.cause is StopCause.SIGNAL:
            threads.release(tid, outcome.detail)
    finally:
        if not native.is_over:
            await sites.remove(hook)
