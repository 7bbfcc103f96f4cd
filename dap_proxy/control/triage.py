"""Decides what each halt and each report means: nothing to the user, progress of a step, or a stop."""

import attrs

from dap_proxy.agent_client.connection import Connection, Report
from dap_proxy.breakpoints.binder import Binder
from dap_proxy.breakpoints.table import BreakpointKind, BreakpointTable
from dap_proxy.exceptions.crashes import Crashes
from dap_proxy.exceptions.python import python_exception
from dap_proxy.exceptions.throws import Throws
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.stepping.traps import Traps
from dap_proxy.target.events import Arrival, Stop
from dap_proxy.target.target import Target


class Triage:
    def __init__(self, target: Target, table: BreakpointTable) -> None:
        self._target = target
        self._table = table
        self.binder = Binder(target, table)
        self.throws = Throws(target, table)
        self.trap = Traps(target)
        self._crashes = Crashes(target)

    async def halt(self, halt: StopEvent, agent: Connection | None) -> Stop | Arrival | None:
        """Releases the thread if there is nothing more to do about it."""
        outcome = await self._judge(halt, is_agents=bool(agent and halt.tid == agent.listener))
        if outcome is None:
            self._target.native.release(halt.tid)
        return outcome

    async def _judge(self, halt: StopEvent, is_agents: bool) -> Stop | Arrival | None:
        tid = halt.tid
        if halt.cause is StopCause.WATCH:
            return await self.binder.on_watch(tid, halt.detail)
        if halt.cause is StopCause.OTHER_BREAKPOINT:
            return Stop("breakpoint", tid)
        if halt.cause is StopCause.SIGNAL:
            if await self.trap.caused(halt):
                return await self.trap.on_hit(halt)
            return await self._crashes.on_signal(tid, halt.detail)
        sites, pc = self._target.sites, (await self._target.native.registers(tid))["rip"]
        hooks = [] if (tid, pc) in sites.excused else sites.at(pc)
        sites.excused.discard((tid, pc))
        outcomes = [await hook.on_hit(tid) for hook in hooks if hook.is_routine or not is_agents]
        stops = [outcome for outcome in outcomes if isinstance(outcome, Stop)]
        if stops:
            return attrs.evolve(
                stops[0], ids=tuple(dict.fromkeys(number for stop in stops for number in stop.ids))
            )
        return next(filter(None, outcomes), None)

    async def report(self, report: Report, agent: Connection, serial: int) -> Stop | Report | None:
        """`serial` is that of the step in progress. A thread with nothing to show is resumed."""
        if report.reason == "exception":
            return await python_exception(self._target, self.throws.origins, report)
        if report.reason == "step" and report.serial == serial:
            return report
        for each in self._table:
            each.has_stopped_python |= each.id in report.ids
        kinds = {each.id: each.spec.kind for each in self._table}
        ids = tuple(number for number in report.ids if number in kinds)
        if report.reason == "breakpoint" and (ids or not report.ids):
            return Stop((kinds[ids[0]] if ids else BreakpointKind.LINE).value, report.tid, report, ids)
        agent.resume(report.tid)
        return None
