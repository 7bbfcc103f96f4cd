"""Without a GIL, brings the threads of a halted program to places where another thread may run Python.

One that is frozen amid the interpreter's own code may hold any of its locks, or have an object half changed.
So it runs on to the evaluator's next safe point, which is a few instructions of Python away. A thread that
stands in an extension's code or sleeps stays where it is, since Python could be called from there too.
"""

import itertools
from collections.abc import Callable, Container

import anyio

from dap_proxy.arch import cpu
from dap_proxy.arch.cpu import Syscall
from dap_proxy.process import procfs
from dap_proxy.process.backtrace import backtrace
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.run_loop import Until
from dap_proxy.target.safety import MEMORY_CALLS
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

# The evaluator calls this at a safe point, if it has been asked to.
_SAFE_POINT = "_Py_HandlePending"
_ROUND_SECONDS = 0.005
# A thread is given up on once it has run for so long. Counting its own time allows for a loaded machine.
# A detached one is then only computing, and holds none of the interpreter's locks.
_ATTACHED_NANOSECONDS, _DETACHED_NANOSECONDS = 200_000_000, 10_000_000
_MOST_SECONDS = 5
_DEPTH = 16
_WAIT_BITSET = 9


async def ignore(tid: int) -> None:
    pass


async def is_at_safe_point(target: Target, tid: int) -> bool:
    return (await target.native.registers(tid))[cpu.PC] == target.calls.address(_SAFE_POINT)


def has_awake_threads(target: Target, parked: Container[int]) -> bool:
    """At a Python stop, whether a request that stops the world could come to wait for a held thread."""
    if not target.interpreter or not target.lacks_gil:
        return False
    others = [tid for tid in target.thread_states() if tid not in parked and target.live.has_thread(tid)]
    if others and target.interpreter.world_stopper():
        return True
    return not target.attached().keys().isdisjoint(others) or not all(map(target.live.syscall, others))


async def _is_at_rest(target: Target, tid: int) -> bool:
    call = target.live.syscall(tid)
    if call and call.number == Syscall.FUTEX and target.live.is_asleep_in(call):
        # The kernel answers sooner than the debugger.
        return True
    frames = backtrace(target.process, target.libraries, await target.native.registers(tid))
    callers = (it for it in itertools.islice(frames, _DEPTH) if kind_of(it.library) is not Kind.SYSTEM)
    caller = next(callers, None)
    if not caller or not (kind_of(caller.library) is Kind.INTERPRETER or caller.pc in target.code.agents):
        return True
    if call := await target.calls.syscall_of(tid):
        # A thread that has been woken may have been handed a mutex. After a halt, the kernel resumes a
        # wait with a timeout under another number.
        is_resumed_wait = call.number == Syscall.RESTART_SYSCALL and call.arguments[1] & 0x7F == _WAIT_BITSET
        if call.number == Syscall.FUTEX or is_resumed_wait:
            return target.live.is_asleep_in(call)
        return call.number not in (*MEMORY_CALLS, Syscall.SCHED_YIELD)
    return await is_at_safe_point(target, tid)


async def gather(target: Target, stays: Callable[[int], bool]) -> bool:
    """Whether all threads but those that stay are at rest now. Leaves the program halted.

    A thread without a state counts too, since it may be making one under the interpreter's lock.
    """
    interpreter, threads = target.interpreter, target.threads
    assert interpreter and interpreter.world
    world, hook = interpreter.world, Hook(target.calls.address(_SAFE_POINT), ignore)
    deadline, restless = anyio.current_time() + _MOST_SECONDS, list[int]()
    # For each thread that has been let run, how long it had run before.
    starts: dict[int, int] = {}

    def has_run(tid: int, nanoseconds: int) -> bool:
        is_late = anyio.current_time() > deadline
        return tid in starts and (is_late or procfs.activity(tid).nanoseconds - starts[tid] > nanoseconds)

    def have_stopped() -> bool:
        return all(threads.is_kept(tid) or has_run(tid, _ATTACHED_NANOSECONDS) for tid in restless)

    try:
        while True:
            await threads.halt()
            for event in threads.pending:
                if event.tid in starts and await target.loop.hooks_of(event) == [hook]:
                    threads.dismiss(event)
            states, attached = target.thread_states(), target.attached()
            stopper = world.stopper()
            stoppers = [tid for tid, state in states.items() if stopper == (state.address, True)]
            restless = [
                tid
                for tid in target.process.threads()
                if not stays(tid) and (stat := procfs.stat(tid)) and stat.state not in "ZX"
                if tid in attached or not has_run(tid, _DETACHED_NANOSECONDS)
                if tid in stoppers or not await _is_at_rest(target, tid)
            ]
            if have_stopped():
                return not restless
            if not starts:
                await target.sites.add(hook)
                threads.generation += 1
            for tid in restless:
                starts.setdefault(tid, procfs.activity(tid).nanoseconds)
                if tid in states:
                    patch = world.asking_to_yield(states[tid].address)
                    target.live.write(patch.address, patch.data)
            await target.loop.run(Until(have_stopped, restless), _ROUND_SECONDS)
    finally:
        if starts and not target.native.is_over:
            with anyio.CancelScope(shield=True):
                await threads.halt()
                await target.sites.remove(hook)
