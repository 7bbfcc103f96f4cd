"""What the runner asks the run loop for: the next event while running, and an order while stopped."""

import math
from collections.abc import Callable, Collection

import anyio
from attrs import define

from dap_proxy.agent_client.client import AgentClient
from dap_proxy.arch import cpu
from dap_proxy.control.triage import Triage
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.protocol.wire import log
from dap_proxy.target.events import Arrival, Report, Stop
from dap_proxy.target.run_loop import Goal
from dap_proxy.target.target import Target

# For this long a step may finish before another thread's breakpoint takes over.
_GRACE_SECONDS = 0.05
# By then the editor has drawn a stop, and the user is reading.
_READING_SECONDS = 0.2


class Replaced(Exception):
    """The process has made an exec, and needs a new runner."""


@define
class Grace:
    """The first moments of a step, in which it goes before other threads, and so stays on its own."""

    ends: float
    # The threads that need to run for the step, or None for all.
    awake: set[int] | None

    @classmethod
    def begin(cls, target: Target, tid: int, is_native_stop: bool) -> "Grace":
        """Resuming a pool of idle workers, only to halt it again, would take longer than most steps."""
        threads, waits = target.live.threads() if is_native_stop else [], target.interrupted.waits_for_thread
        awake = {it for it in threads if it == tid or not waits(it)} if threads else None
        return cls(
            anyio.current_time() + _GRACE_SECONDS + target.native.seconds_a_thread * len(threads), awake
        )


class UntilEvent(Goal[Stop | Arrival | Report | bool]):
    """Runs the program until a stop, until the stepping thread gets somewhere, or until `is_called_off`."""

    lends_lock = True

    def __init__(
        self,
        target: Target,
        agent: AgentClient,
        triage: Triage,
        stepping: int,
        grace: Grace | None,
        is_called_off: Callable[[], object],
    ) -> None:
        self._target = target
        self._agent = agent
        self._triage = triage
        self._stepping = stepping
        self._grace = grace
        self._is_called_off = is_called_off

    @property
    def _favoured(self) -> int:
        """The thread whose events go first, or 0."""
        return self._stepping if self._grace else 0

    async def check(self) -> Stop | Report | bool | None:
        if self._is_called_off():
            return True
        if self._grace and anyio.current_time() >= self._grace.ends:
            self._grace = None
        reports = self._agent.parked.reports
        while report := next((it for it in reports if self._favoured in (0, it.tid)), None):
            reports.remove(report)
            if outcome := await self._triage.report(report, self._agent.serial):
                return outcome
        await self._agent.serve()
        if self._stepping and not self._target.live.has_thread(self._stepping):
            self._stepping = 0
            await self._target.traps.remove_all()
        if anyio.current_time() >= (self._triage.throws.rests_until or math.inf):
            await self._triage.throws.update()
        return None

    def runnable(self) -> Collection[int] | None:
        if self._grace is None or self._grace.awake is None:
            return None
        return {*self._grace.awake, self._agent.safe_point.helper}

    def next_check(self) -> float:
        grace_ends = self._grace.ends if self._grace else math.inf
        return min(grace_ends, self._triage.throws.rests_until or math.inf, self._agent.next_service)

    async def accepts(self, event: StopEvent) -> bool:
        """During the grace, other threads' hits on the user's breakpoints wait."""
        if event.tid == self._agent.safe_point.helper and self._agent.safe_point.is_reached:
            return False
        if self._favoured in (0, event.tid) or event.cause is not StopCause.BREAKPOINT:
            return True
        return not self._triage.binder.has_site((await self._target.native.registers(event.tid))[cpu.PC])

    async def handle(self, event: StopEvent) -> Stop | Arrival | None:
        if event.cause is StopCause.EXEC:
            raise Replaced
        return await self._triage.event(event)


class UntilOrder(Goal[bool]):
    """Keeps the program at a stop. At a Python stop native threads run on, each up to its next breakpoint."""

    lends_lock = True

    def __init__(
        self, target: Target, agent: AgentClient, stop: Stop, has_order: Callable[[], object]
    ) -> None:
        self._target = target
        self._agent = agent
        self._is_python_stop = stop.report is not None
        self._has_order = has_order
        self._reading = anyio.current_time() + _READING_SECONDS

    async def check(self) -> bool | None:
        if self._has_order():
            return True
        if self._is_python_stop:
            await self._agent.serve()
            code = self._target.code
            try:
                if anyio.current_time() >= self._preparation:
                    code.prepare_steps()
                code.read_ahead()
            except Exception:
                # Nobody has asked for it yet. A step that needs the same will say what is wrong.
                log.exception("Preparing the steps has failed")
        return None

    def runnable(self) -> Collection[int] | None:
        return None if self._is_python_stop else ()

    @property
    def _preparation(self) -> float:
        return self._reading if self._is_python_stop and not self._target.code.is_prepared else math.inf

    def next_check(self) -> float:
        return min(self._preparation, self._agent.next_service if self._is_python_stop else math.inf)
