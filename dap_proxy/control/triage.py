"""Decides what each stop event and each report means: nothing to the user, progress of a step, or a stop."""

import signal

import attrs

from dap_proxy.agent_client.client import AgentClient
from dap_proxy.arch import cpu
from dap_proxy.breakpoints.binder import Binder
from dap_proxy.breakpoints.conditions import Evaluator
from dap_proxy.breakpoints.table import BreakpointKind, BreakpointTable
from dap_proxy.exceptions.crashes import Crashes
from dap_proxy.exceptions.nan import FirstNan
from dap_proxy.exceptions.panics import Panics
from dap_proxy.exceptions.python import python_exception
from dap_proxy.exceptions.throws import Throws
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.target.events import Arrival, ParkReason, Report, Stop, StopReason
from dap_proxy.target.target import Target


class Triage:
    def __init__(
        self, target: Target, table: BreakpointTable, agent: AgentClient, evaluator: Evaluator
    ) -> None:
        self._target = target
        self._table = table
        self._agent = agent
        self.binder = Binder(target, table, evaluator)
        self.nans = FirstNan(target, table)
        self.throws = Throws(target, table)
        self.panics = Panics(target, table)
        self._crashes = Crashes(target, table)
        # Once the user has pressed Stop, nothing is a stop.
        self.is_muted = False

    async def event(self, event: StopEvent) -> Stop | Arrival | None:
        target, tid = self._target, event.tid
        if event.cause is StopCause.SIGNAL and not target.native.reads_symbols:
            # The child's own session will judge the signal.
            return Stop(StopReason.EXCEPTION, tid)
        if event.cause is StopCause.SIGNAL:
            if await target.traps.caused(event):
                return await target.traps.on_signal(event)
            if event.detail == signal.SIGFPE and await self.nans.caused(tid):
                return await self.nans.on_trap(tid, may_stop=not self.is_muted)
            if not self.is_muted:
                return await self._crashes.on_signal(tid, event.detail)
            target.threads.release(tid, event.detail)
        elif event.cause is StopCause.BREAKPOINT:
            return await self._hit(tid)
        elif event.cause is StopCause.WATCH and not self.is_muted:
            return await self.binder.on_watch(tid, event.detail)
        elif not self.is_muted:
            return Stop(StopReason.BREAKPOINT, tid)
        return None

    async def _hit(self, tid: int) -> Stop | Arrival | None:
        hooks = self._target.sites.hooks_for_hit(tid, (await self._target.native.registers(tid))[cpu.PC])
        is_unwatched = self.is_muted or self._agent.safe_point.has_started(tid)
        outcomes = [await hook.on_hit(tid) for hook in hooks if hook.is_routine or not is_unwatched]
        if stops := [outcome for outcome in outcomes if isinstance(outcome, Stop)]:
            ids = tuple(dict.fromkeys(number for stop in stops for number in stop.ids))
            return attrs.evolve(stops[0], ids=ids)
        return next(filter(None, outcomes), None)

    async def report(self, report: Report, serial: int) -> Stop | Report | None:
        """`serial` is that of the step in progress. A thread with nothing to show is resumed."""
        outcome = None if self.is_muted else await self._judge(report, serial)
        if outcome is None:
            self._agent.parked.resume(report.tid)
        return outcome

    async def _judge(self, report: Report, serial: int) -> Stop | Report | None:
        if report.reason is ParkReason.EXCEPTION:
            return await python_exception(self._target, self.throws.origins, report)
        if report.reason is ParkReason.STEP:
            return report if report.serial == serial else None
        # The editor may have removed a breakpoint meanwhile. `breakpoint()` in the code has no id.
        hit = [each for each in self._table if each.id in report.ids]
        for each in hit:
            each.has_stopped_python = True
        if report.ids and not hit:
            return None
        kind = hit[0].spec.kind if hit else BreakpointKind.LINE
        return Stop(StopReason(kind.value), report.tid, report, tuple(each.id for each in hit))
