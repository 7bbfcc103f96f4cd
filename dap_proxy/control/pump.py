"""Runs the program until something happens that matters, and lets requests take turns meanwhile."""

import contextlib
import enum
import math
from collections.abc import AsyncIterator, Callable

import anyio

from dap_proxy.agent_client.client import AgentClient
from dap_proxy.agent_client.connection import Report
from dap_proxy.control.triage import Triage
from dap_proxy.inspection.stacks import Stack
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Arrival, Stop
from dap_proxy.target.target import Target

# For this long a step may finish before another thread's breakpoint takes over.
_GRACE_SECONDS = 0.05
# How long a pause waits for a thread in the interpreter to give up the GIL.
_PAUSE_SECONDS = 0.3
# By then the editor has drawn a stop, and the user is reading.
_READING_SECONDS = 0.2


class Phase(enum.Enum):
    # The program waits for the editor's breakpoints.
    STARTING = enum.auto()
    RUNNING = enum.auto()
    # Python's threads wait in the agent. The process itself runs.
    PYTHON_STOP = enum.auto()
    # The native debugger holds every thread.
    NATIVE_STOP = enum.auto()


class Replaced(Exception):
    """The process has made an exec, and needs a new runner."""


class Leaving(Exception):
    """The session has asked to leave the program."""


class Pump:
    """Whoever has the turn may use the debugger. Giving it up sets the threads going that should run."""

    def __init__(self, target: Target, triage: Triage, python: AgentClient) -> None:
        self._target = target
        self._native = target.native
        self._triage = triage
        self._python = python
        self._turn = anyio.Semaphore(1, fast_acquire=True)
        self._holder: int | None = None
        self.phase = Phase.STARTING
        # The thread that the editor wants to see paused, or 0 for any.
        self.pause: int | None = None
        self.is_leaving = False
        self._grace_ends = 0.0
        # During that grace, the threads that need to run for the step. None is all of them.
        self._awake: set[int] | None = None

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._take_turn()
        try:
            self._native.check()
            yield
        finally:
            # A task that is cancelled in its sleep does not have the turn.
            if self._holder == anyio.get_current_task().id:
                try:
                    await self._settle()
                finally:
                    self._give_turn()

    async def _take_turn(self) -> None:
        await self._turn.acquire()
        self._holder = anyio.get_current_task().id

    def _give_turn(self) -> None:
        self._holder = None
        self._turn.release()

    def set_running(self, stepping: int) -> None:
        self._awake = None
        if stepping and self.phase is Phase.NATIVE_STOP:
            # Resuming a pool of idle workers, only to halt it again, would take longer than most steps.
            process = self._target.live
            self._awake = {tid for tid in process.threads() if tid == stepping or not process.is_dormant(tid)}
            if (agent := self._python.agent) and process.is_receiving(agent.listener):
                self._awake.discard(agent.listener)
        self.phase = Phase.RUNNING
        self._grace_ends = anyio.current_time() + _GRACE_SECONDS if stepping else 0

    @property
    def _in_grace(self) -> bool:
        return self.phase is Phase.RUNNING and anyio.current_time() < self._grace_ends

    async def _settle(self) -> None:
        # At the start only an agent that waits keeps the program from running.
        agent = self._python.agent
        is_early = self.phase is Phase.STARTING and not (agent and agent.waits)
        if not (is_early or self.phase is Phase.NATIVE_STOP or self._native.is_over):
            if agent and self._awake and agent.channel.stream.is_unread:
                self._awake.add(agent.listener)
            await self._native.run(self._awake if self._in_grace else None)

    def _news(self) -> tuple[int, int]:
        agent = self._python.agent
        return len(self._native.halts), len(agent.reports) if agent else 0

    async def _sleep(
        self, until: Callable[[], object], news: tuple[int, int], deadline: float = math.inf
    ) -> None:
        """Gives up the turn until there is work, such as a halt or report beyond the `news` seen."""
        await self._settle()
        self._give_turn()
        with anyio.CancelScope(deadline=deadline):
            await self._target.changed.until(
                lambda: (
                    until()
                    or self._news() != news
                    or self.is_leaving
                    or self._native.is_over
                    or (self.phase is not Phase.NATIVE_STOP and self._python.needs_serving)
                )
            )
        await self._take_turn()
        self._native.check()
        if self.is_leaving:
            raise Leaving

    async def stay_stopped(self, until: Callable[[], object]) -> None:
        """At a Python stop native threads run on. One that reaches a breakpoint stays there for later."""
        code, reading = self._target.code, anyio.current_time() + _READING_SECONDS
        while not until():
            has_work = self.phase is Phase.PYTHON_STOP and not code.is_prepared
            if has_work and anyio.current_time() >= reading:
                code.prepare_steps()
                continue
            if self.phase is Phase.PYTHON_STOP:
                await self._target.attend(0, None, bool, 0)
                await self._python.serve()
            await self._sleep(until, self._news(), reading if has_work else math.inf)

    async def next_event(self, stepping: int, serial: int) -> Stop | Arrival | Report:
        """`stepping` is the thread that takes the step of this serial number, or 0."""
        native, triage = self._native, self._triage
        event: Stop | Arrival | Report | None = None
        while event is None:
            native.check()
            favoured, agent, news = stepping if self._in_grace else 0, self._python.agent, self._news()
            reports = [it for it in agent.reports if favoured in (0, it.tid)] if agent else []
            if self.pause is not None:
                event = await self._halt_for_pause(self.pause)
            elif agent and reports:
                agent.reports.remove(reports[0])
                event = await triage.report(reports[0], agent, serial)
            elif halt := await self._next_halt(favoured):
                event = await self._take(halt)
            elif self._python.needs_serving:
                await self._python.serve()
            elif stepping and not self._target.live.has_thread(stepping):
                await triage.trap.remove_all()
                stepping = 0
            else:
                await self._idle(stepping, news, self._grace_ends if favoured else math.inf)
        return event

    async def _idle(self, stepping: int, news: tuple[int, int], deadline: float) -> None:
        throws, process = self._triage.throws, self._target.live
        await self._sleep(
            lambda: self.pause is not None or (stepping and not process.has_thread(stepping)),
            news,
            min(deadline, throws.rests_until or math.inf),
        )
        if throws.rests_until:
            await throws.update()

    async def _next_halt(self, favoured: int) -> StopEvent | None:
        """With a favoured thread, the hits of the others on the user's breakpoints wait."""
        for halt in list(self._native.halts):
            if favoured in (0, halt.tid) or halt.cause is not StopCause.BREAKPOINT:
                return halt
            if not self._triage.binder.has_site((await self._native.registers(halt.tid))["rip"]):
                return halt
        return None

    async def _take(self, halt: StopEvent) -> Stop | Arrival | None:
        self._native.halts.remove(halt)
        if halt.cause is StopCause.EXEC:
            # The new program must not run before the next runner has its breakpoints in.
            self.phase = Phase.NATIVE_STOP
            self._native.release(halt.tid)
            raise Replaced
        event = await self._triage.halt(halt, self._python.agent)
        if event is None:
            # Requests get their turn even while hits never let up.
            await self._sleep(lambda: True, self._news())
        return event

    async def _halt_for_pause(self, wanted: int) -> Stop:
        """A thread in the middle of the interpreter is first brought to a point where Python can run."""
        target, agent = self._target, self._python.agent
        await self._native.halt()
        holder = target.gil_holder()
        if agent and holder and holder != agent.listener and holder not in self._native.parked:
            top = next(iter(await (await Stack.read(target, holder)).upto(1)), None)
            if not (isinstance(top, NativeFrame) and kind_of(top.machine.library) is Kind.THIRD_PARTY):
                agent.seize()
                await target.attend(0, None, lambda: agent.seized, _PAUSE_SECONDS)
                await self._native.halt()
        threads = [tid for tid in target.process.threads() if not agent or tid != agent.listener]
        return Stop("pause", wanted if wanted in threads else (threads or [target.process.pid])[0])
