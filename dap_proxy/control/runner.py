"""The run state. One task takes the program from stop to stop, and requests take turns with it."""

import contextlib
import enum
import itertools
import math
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
from attrs import frozen

from dap_proxy.control.code import kind_of
from dap_proxy.control.events import Arrival, Stop
from dap_proxy.control.image import Image
from dap_proxy.control.python_side import PythonSide
from dap_proxy.control.stacks import Stack
from dap_proxy.control.steps import Interrupted, Step, step_instruction
from dap_proxy.control.triage import Triage
from dap_proxy.errors import UserError
from dap_proxy.mixed.frames import NativeFrame
from dap_proxy.mixed.ledger import Ledger
from dap_proxy.mixed.usercode import Kind
from dap_proxy.native.records import Cause, Halt
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.wire import Json
from dap_proxy.python.agent_link import Report

# For this long a step may finish before another thread's breakpoint takes over.
_GRACE_SECONDS = 0.05
# How long a pause waits for a thread in the interpreter to give up the GIL.
_PAUSE_SECONDS = 0.3


class Phase(enum.Enum):
    # The program waits for the editor's breakpoints.
    STARTING = enum.auto()
    RUNNING = enum.auto()
    # Python's threads wait in the agent. The process itself runs.
    PYTHON_STOP = enum.auto()
    # The native debugger holds every thread.
    NATIVE_STOP = enum.auto()


@frozen
class Order:
    """Continue, or with a kind (in, over, out) a step."""

    kind: str = ""
    tid: int = 0
    by_instruction: bool = False


class Replaced(Exception):
    """The process has made an exec, and needs a new runner."""


class Leaving(Exception):
    """The runner has been asked to `leave`."""


class Runner:
    def __init__(self, image: Image, ledger: Ledger, address: str, on_stop: Callable[[Stop], None]) -> None:
        self.image = image
        self.triage = Triage(image, ledger)
        self.python = PythonSide(image, ledger, self.triage.trap, address, self._others_ran)
        self.phase = Phase.STARTING
        # What the editor is looking at. None from the moment that it gives an order.
        self.stop: Stop | None = None
        self._native = image.native
        self._on_stop = on_stop
        self._turn = anyio.Semaphore(1, fast_acquire=True)
        self._order: Order | None = None
        self._pause: int | None = None
        self._is_leaving = False
        # A Python step may still be armed, if the native side finished first.
        self._has_stepped = False
        self._serials = itertools.count(1)
        self._grace_ends = 0.0
        # During that grace, the threads that need to run for the step. None is all of them.
        self._awake: list[int] | None = None
        self._stacks: dict[int, Stack] = {}
        # Threads that are kept still at a Python stop, since the editor shows their native frames.
        self._shown: set[int] = set()

    # For requests

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._turn:
            self._native.check()
            try:
                yield
            finally:
                await self._settle()

    def order(self, order: Order) -> None:
        self.image.live  # noqa: B018
        if order.kind and order.tid not in self.image.process.threads():
            raise UserError(f"There is no thread {order.tid}. Ask for the threads again.")
        self._order, self.stop = order, None
        self.image.changed.notify()

    def pause(self, tid: int) -> None:
        if self.stop is None:
            self._pause = tid
            self.image.changed.notify()

    def leave(self) -> None:
        """Ends `drive` between two pieces of work, so that the program is fit to `detach` from."""
        self._is_leaving = True
        self.cancel_evaluation()
        self.image.changed.notify()

    def cancel_evaluation(self) -> None:
        self.python.cancel()
        self._native.interrupt_evaluation()

    async def stack(self, tid: int) -> Stack:
        return await self._stack(tid, self.stop)

    async def _stack(self, tid: int, stop: Stop | None) -> Stack:
        if tid in self._stacks:
            return self._stacks[tid]
        if tid not in self.image.process.threads():
            raise UserError(f"There is no thread {tid}. Ask for the threads again.")
        report = self.python.agent.parked.get(tid) if self.python.agent else None
        stack = await Stack.read(self.image, tid, report, stop if stop and stop.tid == tid else None)
        if not report and self.phase is Phase.PYTHON_STOP and tid not in self._native.parked:
            frames = await stack.upto(None)
            has_variables = any(isinstance(it, NativeFrame) and it.kind is Kind.USER for it in frames)
            if has_variables and self.image.gil_holder() != tid and not await self.image.waits_for_gil(tid):
                self._shown.add(tid)
                self._native.parked.add(tid)
        self._stacks[tid] = stack
        return stack

    async def ask_python(self, operation: str, arguments: Json, tid: int, seconds: float) -> Any:
        frozen = self.phase is Phase.NATIVE_STOP
        await self.python.load_engine(tid, self.stop, frozen)
        return await self.python.ask(operation, arguments, tid, self.stop, frozen, seconds)

    async def begin(self, is_held: bool) -> None:
        """`is_held` says that the image is only the script which waits to exec the program."""
        if not isinstance(self.image.process, LiveProcess):
            self.phase = Phase.NATIVE_STOP
        if not is_held:
            await self.image.follow_libraries()
            await self.update_breakpoints()

    async def update_breakpoints(self) -> None:
        """Python breakpoints may have to wait for the GIL: see `python.is_behind`."""
        if not isinstance(self.image.process, LiveProcess) or not self.image.is_followed:
            return
        await self.triage.binder.update()
        await self.triage.throws.update()
        agent = self.python.agent
        if self.phase in (Phase.STARTING, Phase.RUNNING) and agent and not agent.waits:
            self.image.changed.notify()
        else:
            await self.python.flush(self.stop, self.phase is Phase.NATIVE_STOP)

    async def detach(self) -> None:
        """Once `drive` has ended."""
        if self._native.failure:
            self._repair()
            return
        async with self._turn:
            await self._native.halt()
            await self.triage.trap.lift()
            await self._native.detach()
            self._native.fail("The debugger has detached.")

    def _repair(self) -> None:
        """The debugger has died, and left its breakpoints in a program that runs on."""
        for address in self.image.sites.addresses() | self.triage.trap.planted:
            if library := self.image.libraries.at(address):
                with contextlib.suppress(UserError):
                    self.image.live.write(address, library.elf.read_loaded(address - library.bias, 1))

    def _others_ran(self) -> None:
        while self._shown:
            self._native.release(self._shown.pop())
        self._stacks = {tid: stack for tid, stack in self._stacks.items() if tid in self._native.parked}

    # From stop to stop

    async def drive(self, stop_on_entry: bool, first: Stop | None = None) -> None:
        """Runs until the program or the debugger has Ended, or the image is Replaced."""
        async with self.turn():
            stop = first or await self._run_from_start(stop_on_entry)
            while True:
                await self._present(stop)
                order = await self._wait_for_order()
                stop = await self._carry_out(order, stop)

    async def _run_from_start(self, stop_on_entry: bool) -> Stop:
        self.phase = Phase.RUNNING
        serial, agent = next(self._serials), self.python.agent
        if stop_on_entry and agent and agent.waits:
            await self._start_agent({"step": "entry", "serial": serial})
        elif stop_on_entry:
            self.python.entry_serial = serial
        event = await self._next_event(0, serial)
        return Stop("entry", event.tid, event) if isinstance(event, Report) else _as_stop(event)

    async def _present(self, stop: Stop) -> None:
        self._pause = None
        if stop.report and (agent := self.python.agent):
            self.phase = Phase.PYTHON_STOP
            agent.hold()
        else:
            self.phase = Phase.NATIVE_STOP
            await self._native.halt()
        await self.triage.trap.lift()
        self.stop = stop
        self._on_stop(stop)

    async def _wait_for_order(self) -> Order:
        """At a Python stop native threads run on. One that reaches a breakpoint stays there until its turn."""
        while self._order is None:
            if self.phase is Phase.PYTHON_STOP:
                await self.image.attend(0, None, bool, 0)
                await self._serve_agent()
            count = len(self._native.halts)
            await self._sleep(
                lambda: self._order or len(self._native.halts) > count or self._agent_needs_serving()
            )  # noqa: B023
        order, self._order = self._order, None
        return order

    async def _carry_out(self, order: Order, left: Stop) -> Stop:
        stack = await self._stack(order.tid, left) if order.kind else None
        await self.python.forget(left)
        await self._native.forget()
        self._stacks.clear()
        self._others_ran()
        self._awake = None
        if order.kind and self.phase is Phase.NATIVE_STOP:
            # Resuming a pool of idle workers, only to halt it again, would take longer than most steps.
            process = self.image.live
            self._awake = [
                tid for tid in process.threads() if tid == order.tid or not process.is_dormant(tid)
            ]
        self.phase = Phase.RUNNING
        self._grace_ends = anyio.current_time() + _GRACE_SECONDS
        serial = next(self._serials)
        if agent := self.python.agent:
            # A parked thread that steps is resumed once its trap is set.
            if not (order.kind and order.tid in agent.parked):
                agent.release(serial, always=not order.kind and self._has_stepped)
            if left.report and not (order.kind and order.tid == left.tid):
                agent.resume(left.tid)
        self._has_stepped = bool(order.kind)
        if not left.report:
            self._native.release(left.tid, left.signal)
        if stack is None:
            await self.python.before_running()
            return _as_stop(await self._next_event(0, 0))
        trap = self.triage.trap
        if order.by_instruction and order.kind != "out" and not (agent and order.tid in agent.parked):
            return await step_instruction(self.image, trap, order.tid, order.kind, self._next_in_step)
        return await Step(self.image, self.python, trap, order.tid, order.kind, serial, left).take(
            stack, self._next_in_step
        )

    # Events

    async def _next_in_step(self, tid: int, serial: int) -> Arrival | Report:
        await self.python.before_running()
        event = await self._next_event(tid, serial)
        if isinstance(event, Stop):
            raise Interrupted(event)
        return event

    async def _next_event(self, stepping: int, serial: int) -> Stop | Arrival | Report:
        native, triage = self._native, self.triage
        while True:
            native.check()
            agent = self.python.agent
            in_grace = bool(stepping) and anyio.current_time() < self._grace_ends and self._pause is None
            counts = self._counts()
            report = (
                next((it for it in agent.reports if it.tid == stepping or not in_grace), None)
                if agent
                else None
            )
            halt = await self._next_halt(stepping if in_grace else 0)
            event: Stop | Arrival | Report | None = None
            if self._pause is not None:
                event = await self._halt_for_pause(self._pause)
            elif agent and report:
                agent.reports.remove(report)
                event = await triage.report(report, agent, serial)
            elif halt:
                native.halts.remove(halt)
                if halt.cause is Cause.EXEC:
                    native.release(halt.tid)
                    raise Replaced
                event = await triage.halt(halt, agent)
                if event is None:
                    # Requests get their turn even while hits never let up.
                    await self._sleep(lambda: True)
            elif self._agent_needs_serving():
                await self._serve_agent()
            else:
                await self._sleep(
                    lambda: (
                        self._pause is not None or self._agent_needs_serving() or self._counts() != counts
                    ),  # noqa: B023
                    min(self._grace_ends if in_grace else math.inf, triage.throws.rests_until or math.inf),
                )
                if triage.throws.rests_until:
                    await triage.throws.update()
            if event:
                return event

    def _counts(self) -> tuple[int, int]:
        return len(self._native.halts), len(self.python.agent.reports) if self.python.agent else 0

    async def _next_halt(self, favoured: int) -> Halt | None:
        """With a favoured thread, the hits of the others on the user's breakpoints wait."""
        for halt in list(self._native.halts):
            if not favoured or halt.tid == favoured or halt.cause is not Cause.BREAKPOINT:
                return halt
            if not self.triage.binder.has_site((await self._native.registers(halt.tid))["rip"]):
                return halt
        return None

    def _agent_needs_serving(self) -> bool:
        agent = self.python.agent
        if agent is None or self.phase is Phase.NATIVE_STOP:
            return False
        return agent.seized or agent.waits or (self.python.is_behind and not agent.seizing)

    async def _serve_agent(self) -> None:
        agent = self.python.agent
        if not agent or not self._agent_needs_serving():
            return
        if agent.waits:
            await self._start_agent({})
        elif agent.seized:
            if self.python.is_behind:
                await self._native.halt()
                await self.python.flush(None, frozen=True)
                self.image.changed.notify()
            agent.post("resume")
        else:
            agent.seize()

    async def _start_agent(self, order: Json) -> None:
        await self.python.flush(None, frozen=False)
        if agent := self.python.agent:
            agent.waits = False
            agent.post("start", order)

    async def _halt_for_pause(self, wanted: int) -> Stop:
        """A thread in the middle of the interpreter is first brought to a point where Python can run."""
        image, agent = self.image, self.python.agent
        await self._native.halt()
        holder = image.gil_holder()
        if agent and holder and holder != agent.listener and holder not in self._native.parked:
            top = (await (await Stack.read(image, holder)).upto(1))[:1]
            if not (
                top
                and isinstance(top[0], NativeFrame)
                and kind_of(top[0].machine.library) is Kind.THIRD_PARTY
            ):
                agent.seize()
                await image.attend(0, None, lambda: agent.seized, _PAUSE_SECONDS)
                await self._native.halt()
        threads = [tid for tid in image.process.threads() if not agent or tid != agent.listener]
        return Stop("pause", wanted if wanted in threads else (threads or [image.process.pid])[0])

    async def _settle(self) -> None:
        # At the start only an agent that waits keeps the program from running.
        agent = self.python.agent
        is_held = self.phase is Phase.NATIVE_STOP or (
            self.phase is Phase.STARTING and not (agent and agent.waits)
        )
        if not is_held and self._native.exit_code is None and not self._native.failure:
            is_early = self.phase is Phase.RUNNING and anyio.current_time() < self._grace_ends
            await self._native.run(self._awake if is_early else None)

    async def _sleep(self, until: Callable[[], object], deadline: float = math.inf) -> None:
        """Gives up the turn meanwhile."""
        native = self._native
        await self._settle()
        self._turn.release()
        try:
            with anyio.CancelScope(deadline=deadline):
                await self.image.changed.until(
                    lambda: until() or self._is_leaving or native.failure or native.exit_code is not None
                )
        finally:
            with anyio.CancelScope(shield=True):
                await self._turn.acquire()
        native.check()
        if self._is_leaving:
            raise Leaving


def _as_stop(event: Stop | Arrival | Report) -> Stop:
    assert isinstance(event, Stop)
    return event
