"""Takes the program from stop to stop, at the editor's orders."""

import enum
import itertools
import signal
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from attrs import evolve, frozen

from dap_proxy.agent_client.client import AgentClient
from dap_proxy.breakpoints.conditions import Evaluator
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.control import recovery
from dap_proxy.control.goals import Grace, Replaced, UntilEvent, UntilOrder
from dap_proxy.control.triage import Triage
from dap_proxy.errors import UserError
from dap_proxy.inspection.stacks import Stack
from dap_proxy.native.debugger import Ended
from dap_proxy.protocol.wire import Json, log
from dap_proxy.stepping.instruction_step import step_instruction
from dap_proxy.stepping.step import Step
from dap_proxy.stepping.targets import Call
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Arrival, Report, StepKind, Stop, StopReason
from dap_proxy.target.target import Target
from dap_proxy.target.threads import State

# The debugger fails on a dying process before it reports the exit.
_DYING_SECONDS = 0.5
# How long a pause waits for a thread in the interpreter to give up the GIL.
_PAUSE_SECONDS = 0.3


class Phase(enum.Enum):
    # The program is halted, and waits for the editor's breakpoints.
    STARTING = enum.auto()
    RUNNING = enum.auto()
    # Python's threads wait in the agent. The process itself runs.
    PYTHON_STOP = enum.auto()
    # The native debugger holds every thread.
    NATIVE_STOP = enum.auto()


class Leaving(Exception):
    """The session has asked to leave the program."""


@frozen
class Order:
    """Continue, or with a kind a step."""

    kind: StepKind | None = None
    tid: int = 0
    by_instruction: bool = False
    # The one call that a Step Into is meant for.
    call: Call | None = None
    # After a jump nothing runs, and this stop takes the place of the last.
    jumped: Stop | None = None


class Runner:
    """All but `order`, `pause` and `leave` need the run loop's lock."""

    def __init__(
        self,
        target: Target,
        table: BreakpointTable,
        agent_options: Json,
        on_stop: Callable[[Stop], None],
        evaluator: Callable[["Runner"], Evaluator],
        restart_debugger: recovery.Restart | None,
    ) -> None:
        self.target = target
        self.agent = AgentClient(target, table, agent_options)
        self.triage = Triage(target, table, self.agent, evaluator(self))
        self.phase = Phase.STARTING if target.is_live else Phase.NATIVE_STOP
        # What the editor is looking at. None from the moment that it gives an order.
        self.stop: Stop | None = None
        self.is_leaving = False
        self.table = table
        # The version of the table that the native breakpoints follow.
        self._version: object = None
        self._on_stop = on_stop
        self._restart_debugger = restart_debugger
        # The last stop during which the debugger was replaced.
        self._recovered_at: Stop | None = None
        self._order: Order | None = None
        # The thread that the editor wants to see paused, or 0 for any.
        self._pause: int | None = None
        # At the start, the thread that waits for the session in `sitecustomize` or after a fork.
        self._greeter: Stop | None = None
        self._grace: Grace | None = None
        # The Python stop that the program is leaving, until its threads have been resumed.
        self._left: Stop | None = None
        self._serials = itertools.count(1)
        self._stacks: dict[int, Stack] = {}
        self._stacks_generation = 0

    # For requests

    def order(self, order: Order) -> None:
        self.target.must_be_live()
        if order.kind:
            self._must_have(order.tid)
        self._order, self.stop = order, None
        self.target.changed.notify()

    def pause(self, tid: int) -> None:
        if self.stop is None:
            self._pause = tid
            self.target.changed.notify()

    def leave(self) -> None:
        """Ends `drive` between two pieces of work, so that the program is fit to `detach` from."""
        self.is_leaving = True
        self.target.loop.lock.token.cancel()
        self.target.changed.notify()

    def _must_have(self, tid: int) -> None:
        if not self.target.process.has_thread(tid):
            raise UserError(f"There is no thread {tid}. Ask for the threads again.")

    async def stack(self, tid: int) -> Stack:
        return await self._stack(tid, self.stop)

    async def _stack(self, tid: int, stop: Stop | None) -> Stack:
        target, threads = self.target, self.target.threads
        if self._stacks_generation != threads.generation:
            # An evaluation has let the other threads run.
            self._stacks = {it: stack for it, stack in self._stacks.items() if stop and it == stop.tid}
            self._stacks_generation = threads.generation
        if tid not in self._stacks:
            self._must_have(tid)
            report = self.agent.parked.report(tid)
            stack = await Stack.read(target, tid, report, stop if stop and stop.tid == tid else None)
            if not report and self.phase is Phase.PYTHON_STOP and not threads.is_kept(tid):
                frames = await stack.upto(None)
                has_variables = any(isinstance(it, NativeFrame) and it.kind is Kind.USER for it in frames)
                if has_variables and not target.is_attached(tid) and not await target.waits_for_gil(tid):
                    threads.show(tid)
            self._stacks[tid] = stack
        return self._stacks[tid]

    async def ask_python(self, operation: str, arguments: Json, tid: int, seconds: float) -> Any:
        return await self.agent.look(operation, arguments, tid, self.stop, seconds)

    async def begin(self, greeter: int) -> None:
        """Learns the program's libraries, and sets its breakpoints. `greeter` is a waiting thread, or 0."""
        await self.target.follow_libraries()
        if greeter:
            await self.agent.settle(greeter)
            self._greeter = Stop(StopReason.ENTRY, greeter)
        await self.update_breakpoints()

    @property
    def is_behind(self) -> bool:
        """Whether the program lacks a change of the breakpoints."""
        return self.agent.is_behind or self._version != self.table.version

    async def update_breakpoints(self) -> None:
        """Python breakpoints may have to wait for the GIL: see `agent.is_behind`."""
        if self.target.is_live and self.target.is_followed:
            self._version = self.table.version
            await self.triage.binder.update()
            await self.triage.throws.update()
            await self.triage.nans.update()
            await self.triage.panics.update()
            if self.phase is Phase.STARTING and not self._greeter and not self.target.gil_holder():
                await self.agent.before_running()
            if self.phase is not Phase.RUNNING:
                await self.agent.flush(self.stop or self._greeter)

    async def detach(self) -> None:
        """Once `drive` has ended."""
        target = self.target
        try:
            target.native.check()
            await target.threads.halt()
            await target.sites.disengage()
            await target.traps.remove_all()
            await self.triage.nans.set_running(False)
            await target.interrupted.restart(target.process.threads())
            self.agent.stand_down()
            await target.native.detach()
            target.native.fail("The debugger has detached.")
        except UserError:
            recovery.abandon(target, self.agent)

    # From stop to stop

    async def drive(self, stop_on_entry: bool, first: Stop | None = None) -> None:
        """Never returns: raises Ended, Replaced or Leaving."""
        stop = first or await self._or_pause(self._run_from_start(stop_on_entry))
        while True:
            await self._present(stop)
            await self._stay_at(stop)
            order, self._order = self._order or Order(), None
            stop = await self._or_pause(self._carry_out(order, stop))

    async def run_to_first_stop(self) -> None:
        """In place of `drive`, for a child that no editor sees. The stop's thread is left where it is."""
        await self._run_from_start(False)

    async def _stay_at(self, stop: Stop) -> None:
        goal = UntilOrder(self.target, self.agent, stop, lambda: self._order or self.is_leaving)
        while not (self._order or self.is_leaving):
            try:
                await self.target.loop.run(goal)
            except Exception as error:
                self.target.observer.say(
                    f"The debugger has failed during this stop: {await self._cause(error)}\n"
                )
        if self.is_leaving:
            raise Leaving

    async def _or_pause(self, running: Awaitable[Stop]) -> Stop:
        """A piece of work that fails costs the user a stop, not the session."""
        try:
            return await running
        except (Replaced, Leaving):
            raise
        except Exception as error:
            cause = await self._cause(error)
            self.target.observer.say(f"The program is paused, since the debugger could not go on: {cause}\n")
            return Stop(StopReason.PAUSE, self.target.process.pid)

    async def _cause(self, error: Exception) -> str:
        """Raises Ended if it is that the program has ended, and UserError for an unsupported interpreter."""
        with anyio.move_on_after(_DYING_SECONDS):
            await self.target.changed.until(lambda: self.target.native.is_over)
        if self._restart_debugger and recovery.can_recover(self.target) and not self.is_leaving:
            return await self._recover(self._restart_debugger)
        self.target.native.check()
        self.target.thread_states()
        if isinstance(error, UserError):
            return str(error)
        log.error("A piece of work has failed", exc_info=error)
        return f"{error!r}. --log FILE records the details."

    async def _recover(self, restart: recovery.Restart) -> str:
        target, name = self.target, self.target.native.name
        try:
            await recovery.recover(target, self.agent, self.triage.binder.watches, restart)
            await self.update_breakpoints()
        except (UserError, ProcessLookupError) as error:
            raise Ended(f"{name} has crashed, and no other could take over. {error}") from error
        # Asking for the values again may crash the new debugger too.
        if self.stop and self.stop is not self._recovered_at:
            target.observer.values_changed()
        self._recovered_at = self.stop
        return f"{name} has crashed. A new one has taken over, and the program is as it was."

    async def _run_from_start(self, stop_on_entry: bool) -> Stop:
        self.agent.begin_run(next(self._serials))
        if stop_on_entry:
            self.agent.arm_later((0, 0, 0), StepKind.ENTRY)
        greeter, self._greeter = self._greeter, None
        if greeter:
            await self.agent.flush(greeter)
        await self.triage.nans.set_running(True)
        self.phase = Phase.RUNNING
        self.target.changed.notify()
        event = await self._next_event(0)
        return Stop(StopReason.ENTRY, event.tid, event) if isinstance(event, Report) else _as_stop(event)

    async def _present(self, stop: Stop) -> None:
        self._pause = None
        if stop.report:
            self.phase = Phase.PYTHON_STOP
            self.agent.hold_others(stop.tid)
        elif self.target.is_live:
            self.phase = Phase.NATIVE_STOP
            await self.target.threads.halt()
        if self.target.is_live:
            await self.target.sites.disengage()
            await self.target.traps.remove_all()
            await self.triage.nans.set_running(False)
            await self.agent.safe_point.prepare(stop)
        self.stop = stop
        self._on_stop(stop)

    async def _carry_out(self, order: Order, left: Stop) -> Stop:
        if order.jumped:
            self._stacks.clear()
            return order.jumped
        if order.call and order.call.start:
            # Step Over as far as the call, and Step Into from there.
            left = await self._run(evolve(order, kind=StepKind.OVER), left, order.call.start)
            if not left.reached:
                return left
            await self.target.traps.remove_all()
        return await self._run(order, left, order.call.stop if order.call else 0)

    async def _run(self, order: Order, left: Stop, until: int) -> Stop:
        stack = await self._stack(order.tid, left) if order.kind else None
        await self._depart(left, order)
        if stack is None or order.kind is None:
            return _as_stop(await self._next_event(0))
        if order.by_instruction and order.kind is not StepKind.OUT and order.tid not in self.agent.parked:
            return await step_instruction(self.target, order.tid, order.kind, self._next_event)
        step = Step(self.target, self.agent, order.tid, order.kind, self.agent.serial, left, until)
        return await step.take(stack, self._next_event)

    async def _depart(self, stop: Stop, order: Order) -> None:
        """Releases the threads of a stop, but for those that are parked in the agent."""
        target, agent = self.target, self.agent
        await agent.forget_values(stop)
        await target.native.forget()
        # The filter's own handler must not get a SIGFPE that is ending the program.
        await self.triage.nans.set_running(stop.signal != signal.SIGFPE)
        self._stacks.clear()
        self._left = stop if stop.report else None
        self._grace = Grace.begin(target, order.tid, not stop.report) if order.kind else None
        self.phase = Phase.RUNNING
        agent.begin_run(next(self._serials))
        if not stop.report:
            target.threads.release(stop.tid, stop.signal)
        target.threads.release_all(State.HELD, State.SHOWN)

    async def _next_event(self, stepping: int) -> Stop | Arrival | Report:
        def is_called_off() -> bool:
            return self._pause is not None or self.is_leaving

        if left := self._left:
            # Only now that a step has its traps, and has been armed through the parked thread.
            self._left = None
            self.agent.release_others()
            if self.agent.parked.report(left.tid) is left.report:
                self.agent.parked.resume(left.tid)
        await self.agent.before_running()
        goal = UntilEvent(self.target, self.agent, self.triage, stepping, self._grace, is_called_off)
        event = await self.target.loop.run(goal)
        if isinstance(event, Stop | Arrival | Report):
            return event
        if self.is_leaving:
            raise Leaving
        return await self._halt_for_pause(self._pause or 0)

    async def _halt_for_pause(self, wanted: int) -> Stop:
        """A thread in the middle of the interpreter is first brought to a point where Python can run."""
        target, safe_point = self.target, self.agent.safe_point
        await target.threads.halt()
        await target.sites.disengage()
        holder = target.gil_holder()
        if holder and not target.threads.is_kept(holder):
            top = next(iter(await (await Stack.read(target, holder)).upto(1)), None)
            if not (isinstance(top, NativeFrame) and kind_of(top.machine.library) is Kind.THIRD_PARTY):
                await safe_point.reach(_PAUSE_SECONDS, alone=False)
        threads = [tid for tid in target.process.threads() if not safe_point.is_ours(tid)]
        return Stop(StopReason.PAUSE, wanted if wanted in threads else (threads or [target.process.pid])[0])


def _as_stop(event: Stop | Arrival | Report) -> Stop:
    assert isinstance(event, Stop)
    return event
