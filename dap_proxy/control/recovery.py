"""What is done for a program whose debugger has died: repairing its code, and giving it a new debugger."""

import contextlib
import os
import signal
from collections.abc import Awaitable, Callable

from dap_proxy.agent_client.client import AgentClient
from dap_proxy.arch import cpu
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.unwind import Registers
from dap_proxy.breakpoints.watches import Watches
from dap_proxy.errors import UserError
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process import procfs
from dap_proxy.target.target import Target
from dap_proxy.target.threads import State
from dap_proxy.waiting import process_gone

# Starts the debugger anew, and sets it up as the user has asked.
Restart = Callable[[], Awaitable[None]]


def _repair(target: Target, agent: AgentClient) -> None:
    """Takes out the breakpoints that the debugger has left."""
    changes = [(at, agent.original_code(at) or target.original_code(at)) for at in target.sites.addresses()]
    changes += target.sites.filters.originals()
    # The debugger has some of its own in the dynamic loader.
    if loader := target.libraries.loader:
        changes += [(it.start, loader.elf.read_loaded(it.start - loader.bias, len(it))) for it in loader.code]
    for address, code in changes:
        with contextlib.suppress(UserError):
            if target.live.read_some(address, len(code)) != code:
                target.live.write(address, code)


def abandon(target: Target, agent: AgentClient) -> None:
    """Lets the program run on without a debugger."""
    _repair(target, agent)
    target.native.journal.remove_traps(target.process.pid)
    agent.stand_down()
    # This drops the stop signal of the crash alarm, and any that the debugger had sent and not yet taken.
    with contextlib.suppress(ProcessLookupError):
        os.kill(target.process.pid, signal.SIGCONT)


def can_recover(target: Target) -> bool:
    """Not in the middle of a step or of an injected call, whose threads are nowhere that could be shown."""
    is_busy = target.threads.has_lost_thread or (target.is_live and target.traps.are_set)
    return target.native.has_crashed and target.is_live and not is_busy


async def recover(target: Target, agent: AgentClient, watches: Watches, restart: Restart) -> None:
    """Leaves every thread halted. Raises UserError if the program is not as it was."""
    native, pid, before = target.native, target.process.pid, target.native.last_registers
    # lldb's server may have taken the alarm's signal from a running thread.
    os.kill(pid, signal.SIGSTOP)
    tracer = int(next(iter(procfs.status(pid, "TracerPid")), 0))
    native.kill()
    await native.gone()
    if tracer:
        await process_gone(tracer)
    _repair(target, agent)
    try:
        await restart()
        await native.attach(pid)
    finally:
        os.kill(pid, signal.SIGCONT)
    await native.follow_libraries(target.libraries.change_hook or 0)
    if target.code.agents:
        await native.note_generated_code(target.code.agents)
    await target.code.load_again()
    for tid in target.process.threads():
        await _take_thread(target, tid, before.get(tid))
    await target.sites.insert_again()
    await watches.insert_again()


async def _take_thread(target: Target, tid: int, before: Registers | None) -> None:
    native, sites = target.native, target.sites.addresses()
    now = await native.registers(tid)
    has_stopped = target.threads.state(tid) in (State.HELD, State.PENDING)
    if before and now[cpu.SP] < before[cpu.SP]:
        raise UserError("A function that it had called in the program has nowhere to return to.")
    if before and now[cpu.SP] > before[cpu.SP]:
        # lldb borrows a thread's registers to look at an older frame.
        await native.set_registers(tid, before)
    elif not has_stopped and cpu.TRAP_ADVANCE and now[cpu.PC] - cpu.TRAP_ADVANCE in sites:
        raise UserError("It was taking a thread past a breakpoint.")
    native.interrupted.add(tid)
    if has_stopped:
        # Only a thread that has left the stop of the attach can be given a signal. The debugger also learns
        # from this that the thread is not to hit the breakpoint at which it stands.
        await target.calls.syscall(tid, Syscall.SCHED_YIELD)
    elif now[cpu.PC] in sites:
        native.report(StopEvent(tid, StopCause.BREAKPOINT))
