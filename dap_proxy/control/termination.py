"""The Stop button: ends a program as Ctrl-C would, without running the statement that the user stands at."""

import contextlib
import itertools
import signal

import anyio

from dap_proxy import syscalls
from dap_proxy.agent_client.client import AgentState
from dap_proxy.arch.cpu import Syscall
from dap_proxy.control.runner import Order, Runner
from dap_proxy.errors import UserError
from dap_proxy.symbols.frames import NativeFrame, PythonFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.run_loop import Until
from dap_proxy.target.safety import hazard

_FLUSH_SECONDS = 1
_REENTRY_SECONDS = 0.01


async def _can_unwind(runner: Runner, stop: Stop | None) -> bool:
    """Python can raise an exception in place of its next statement. Native code cannot."""
    if stop is None or stop.report:
        return True
    if stop.reason is not StopReason.PAUSE:
        return False
    frames = await (await runner.stack(stop.tid)).upto(None)
    newest = itertools.takewhile(lambda frame: not isinstance(frame, PythonFrame), frames)
    return not any(isinstance(frame, NativeFrame) and frame.kind is Kind.USER for frame in newest)


async def interrupt(runner: Runner) -> bool:
    """Has the program unwind with its breakpoints off. False if it must not run on from where it is."""
    target, agent, stop = runner.target, runner.agent, runner.stop
    main = agent.main_thread()
    if agent.state is AgentState.NO_INTERPRETER or not await _can_unwind(runner, stop):
        return False
    runner.triage.is_muted = True
    if not (stop and stop.report and stop.tid == main):
        if not target.live.catches(main, signal.SIGINT):
            await agent.raise_in_main_thread(stop)
        else:
            if stop and not stop.report and not target.is_attached(main) and not target.gil_holder():
                # A thread that was borrowed has yet to re-enter the call that the signal must break off.
                await target.loop.run(
                    Until(bool, [main] if await target.calls.syscall_of(main) else ()), _REENTRY_SECONDS
                )
            syscalls.signal_thread(target.process.pid, main, signal.SIGINT)
    if stop and stop.report:
        await agent.forget_values(stop)
        agent.release_others(but=stop.tid)
        agent.parked.resume(stop.tid, interrupt=True)
    else:
        agent.stand_down()
    if stop:
        runner.order(Order())
    return True


async def save_buffers(runner: Runner) -> None:
    """Writes out what Python's files and C's streams hold, as far as that is safe."""
    target = runner.target
    with contextlib.suppress(UserError), anyio.move_on_after(_FLUSH_SECONDS):
        await target.threads.halt()
        stop = runner.stop
        if stop is None:
            await runner.agent.safe_point.reach(_FLUSH_SECONDS / 4, alone=False)
        await runner.agent.flush_files(stop, _FLUSH_SECONDS)
        tid = stop.tid if stop else runner.agent.safe_point.helper
        is_usable = target.threads.is_kept(tid) and not (stop and (stop.signal or stop.hidden_frames))
        if is_usable and await hazard(target, tid, between_calls=not stop or stop.between_calls) is None:
            await target.calls.call(tid, target.calls.function("fflush")(0))


async def exit_at_once(runner: Runner) -> None:
    """Has the status of a kill, but a shell does not announce it in the user's terminal."""
    target = runner.target
    with contextlib.suppress(UserError), anyio.move_on_after(_FLUSH_SECONDS):
        await target.threads.halt()
        tid = runner.stop.tid if runner.stop else target.process.pid
        await target.calls.syscall(tid, Syscall.EXIT_GROUP, 128 + signal.SIGKILL)
