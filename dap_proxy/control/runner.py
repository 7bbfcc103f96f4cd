"""The run state: takes the program from stop to stop, at the editor's orders."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from attrs import frozen

from dap_proxy.agent_client.client import AgentClient
from dap_proxy.agent_client.connection import Report
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.control.pump import Leaving, Phase, Pump, Replaced
from dap_proxy.control.triage import Triage
from dap_proxy.errors import UserError
from dap_proxy.inspection.stacks import Stack
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.wire import Json
from dap_proxy.stepping.instruction_step import step_instruction
from dap_proxy.stepping.step import Step
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Arrival, Interrupted, Stop
from dap_proxy.target.target import Target

__all__ = ["Leaving", "Order", "Phase", "Replaced", "Runner"]

# The debugger fails on a dying process before it reports the exit.
_DYING_SECONDS = 0.5


@frozen
class Order:
    """Continue, or with a kind (in, over, out) a step."""

    kind: str = ""
    tid: int = 0
    by_instruction: bool = False


class Runner:
    def __init__(
        self, target: Target, table: BreakpointTable, address: str, on_stop: Callable[[Stop], None]
    ) -> None:
        self.target = target
        self.triage = Triage(target, table)
        self.python = AgentClient(target, table, address, self._others_ran)
        self._pump = Pump(target, self.triage, self.python)
        self.turn = self._pump.turn
        # What the editor is looking at. None from the moment that it gives an order.
        self.stop: Stop | None = None
        self._native = target.native
        self._on_stop = on_stop
        self._order: Order | None = None
        # A Python step may still be armed, if the native side finished first.
        self._has_stepped = False
        self._serials = itertools.count(1)
        self._stacks: dict[int, Stack] = {}
        # Threads that are kept still at a Python stop, since the editor shows their native frames.
        self._shown: set[int] = set()

    @property
    def phase(self) -> Phase:
        return self._pump.phase

    @property
    def is_leaving(self) -> bool:
        return self._pump.is_leaving

    @property
    def holds_main_thread(self) -> bool:
        is_parked = self.target.process.pid in self._native.parked
        return is_parked or self.phase in (Phase.STARTING, Phase.NATIVE_STOP)

    # For requests

    def order(self, order: Order) -> None:
        self.target.must_be_live()
        if order.kind:
            self._must_have(order.tid)
        self._order, self.stop = order, None
        self.target.changed.notify()

    def pause(self, tid: int) -> None:
        if self.stop is None:
            self._pump.pause = tid
            self.target.changed.notify()

    def leave(self) -> None:
        """Ends `drive` between two pieces of work, so that the program is fit to `detach` from."""
        self._pump.is_leaving = True
        self.cancel_evaluation()
        self.target.changed.notify()

    def cancel_evaluation(self) -> None:
        self.python.cancel()
        self._native.interrupt_evaluation()

    def _must_have(self, tid: int) -> None:
        if not self.target.process.has_thread(tid):
            raise UserError(f"There is no thread {tid}. Ask for the threads again.")

    async def stack(self, tid: int) -> Stack:
        return await self._stack(tid, self.stop)

    async def _stack(self, tid: int, stop: Stop | None) -> Stack:
        if tid in self._stacks:
            return self._stacks[tid]
        self._must_have(tid)
        report = self.python.agent.parked.get(tid) if self.python.agent else None
        stack = await Stack.read(self.target, tid, report, stop if stop and stop.tid == tid else None)
        if not report and self.phase is Phase.PYTHON_STOP and tid not in self._native.parked:
            frames = await stack.upto(None)
            has_variables = any(isinstance(it, NativeFrame) and it.kind is Kind.USER for it in frames)
            if has_variables and self.target.gil_holder() != tid and not await self.target.waits_for_gil(tid):
                self._shown.add(tid)
                self._native.parked.add(tid)
        self._stacks[tid] = stack
        return stack

    def _others_ran(self) -> None:
        while self._shown:
            self._native.release(self._shown.pop())
        self._stacks = {tid: stack for tid, stack in self._stacks.items() if tid in self._native.parked}

    async def ask_python(self, operation: str, arguments: Json, tid: int, seconds: float) -> Any:
        frozen = self.phase is Phase.NATIVE_STOP
        await self.python.load_engine(tid, self.stop, frozen)
        return await self.python.ask(operation, arguments, tid, self.stop, frozen, seconds)

    async def begin(self, is_held: bool) -> None:
        """`is_held` says that the target is only the script which waits to exec the program."""
        if not isinstance(self.target.process, LiveProcess):
            self._pump.phase = Phase.NATIVE_STOP
        if not is_held:
            await self.target.follow_libraries()
            await self.update_breakpoints()

    async def update_breakpoints(self) -> None:
        """Python breakpoints may have to wait for the GIL: see `python.is_behind`."""
        if not isinstance(self.target.process, LiveProcess) or not self.target.is_followed:
            return
        await self.triage.binder.update()
        await self.triage.throws.update()
        agent = self.python.agent
        if self.phase in (Phase.STARTING, Phase.RUNNING) and agent and not agent.waits:
            self.target.changed.notify()
        else:
            await self.python.flush(self.stop, self.phase is Phase.NATIVE_STOP)

    async def detach(self) -> None:
        """Once `drive` has ended."""
        try:
            async with self.turn():
                await self._native.halt()
                await self.triage.trap.remove_all()
                await self._native.detach()
                self._native.fail("The debugger has detached.")
        except UserError:
            self._repair()

    def _repair(self) -> None:
        """The debugger has died, and left its breakpoints in a program that runs on."""
        for address in self.target.sites.addresses():
            if library := self.target.libraries.at(address):
                with contextlib.suppress(UserError):
                    self.target.live.write(address, library.elf.read_loaded(address - library.bias, 1))
        self._native.journal.remove_traps(self.target.process.pid)

    # From stop to stop

    async def drive(self, stop_on_entry: bool, first: Stop | None = None) -> None:
        """Never returns: raises Ended, Replaced or Leaving."""
        async with self.turn():
            stop = first or await self._or_pause(self._run_from_start(stop_on_entry))
            while True:
                await self._present(stop)
                await self._pump.stay_stopped(lambda: self._order)
                order, self._order = self._order or Order(), None
                stop = await self._or_pause(self._carry_out(order, stop))

    async def _or_pause(self, running: Awaitable[Stop]) -> Stop:
        """A piece of work that fails costs the user a stop, not the session."""
        try:
            return await running
        except UserError as error:
            with anyio.move_on_after(_DYING_SECONDS):
                await self.target.changed.until(lambda: self._native.is_over)
            self._native.check()
            # An interpreter that is not supported raises here again.
            self.target.thread_states()
            self.target.observer.say(f"The program is paused, since the debugger could not go on: {error}\n")
            return Stop("pause", self.target.process.pid)

    async def _run_from_start(self, stop_on_entry: bool) -> Stop:
        self._pump.set_running(0)
        serial = next(self._serials)
        self.python.entry_serial = serial if stop_on_entry else 0
        event = await self._pump.next_event(0, serial)
        return Stop("entry", event.tid, event) if isinstance(event, Report) else _as_stop(event)

    async def _present(self, stop: Stop) -> None:
        self._pump.pause = None
        if stop.report and (agent := self.python.agent):
            self._pump.phase = Phase.PYTHON_STOP
            agent.hold()
        else:
            self._pump.phase = Phase.NATIVE_STOP
            await self._native.halt()
        await self.triage.trap.remove_all()
        self.stop = stop
        self._on_stop(stop)

    async def _carry_out(self, order: Order, left: Stop) -> Stop:
        stack = await self._stack(order.tid, left) if order.kind else None
        serial = next(self._serials)
        await self._leave(left, order, serial)
        if stack is None:
            await self.python.before_running()
            return _as_stop(await self._pump.next_event(0, 0))
        agent, trap = self.python.agent, self.triage.trap
        if order.by_instruction and order.kind != "out" and not (agent and order.tid in agent.parked):
            return await step_instruction(self.target, trap, order.tid, order.kind, self._next_in_step)
        step = Step(self.target, self.python, trap, order.tid, order.kind, serial, left)
        return await step.take(stack, self._next_in_step)

    async def _leave(self, stop: Stop, order: Order, serial: int) -> None:
        """Releases the threads of a stop. One that steps from Python is resumed once its trap is set."""
        await self.python.forget(stop)
        await self._native.forget()
        if self.phase is Phase.NATIVE_STOP:
            listener = self.python.agent and self.python.agent.listener
            await self.target.calls.restart_interrupted(
                it for it in self.target.process.threads() if it != listener
            )
        self._stacks.clear()
        self._others_ran()
        self._pump.set_running(order.tid)
        if agent := self.python.agent:
            if order.tid not in agent.parked:
                agent.release(serial, always=not order.kind and self._has_stepped)
            if stop.report and order.tid != stop.tid:
                agent.resume(stop.tid)
        self._has_stepped = bool(order.kind)
        if not stop.report:
            self._native.release(stop.tid, stop.signal)

    async def _next_in_step(self, tid: int, serial: int) -> Arrival | Report:
        await self.python.before_running()
        event = await self._pump.next_event(tid, serial)
        if isinstance(event, Stop):
            raise Interrupted(event)
        return event


def _as_stop(event: Stop | Arrival | Report) -> Stop:
    assert isinstance(event, Stop)
    return event
