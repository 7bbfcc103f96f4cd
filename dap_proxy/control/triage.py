"""Decides what each halt and each report means: nothing to the user, progress of a step, or a stop."""

import attrs

from dap_proxy.agent_client.connection import AgentLink, Report
from dap_proxy.breakpoints.binder import Binder
from dap_proxy.breakpoints.table import Ledger, Sort
from dap_proxy.exceptions.crashes import Crashes
from dap_proxy.exceptions.python import python_exception
from dap_proxy.exceptions.throws import Throws
from dap_proxy.native.records import Cause, Halt
from dap_proxy.stepping.traps import Trap
from dap_proxy.target.events import Arrival, Stop
from dap_proxy.target.target import Image


class Triage:
    def __init__(self, image: Image, ledger: Ledger) -> None:
        self._image = image
        self._ledger = ledger
        self.binder = Binder(image, ledger)
        self.throws = Throws(image, ledger)
        self.trap = Trap(image)
        self._crashes = Crashes(image)

    async def halt(self, halt: Halt, agent: AgentLink | None) -> Stop | Arrival | None:
        """Releases the thread if there is nothing more to do about it."""
        outcome = await self._judge(halt, is_agents=bool(agent and halt.tid == agent.listener))
        if outcome is None:
            self._image.native.release(halt.tid)
        return outcome

    async def _judge(self, halt: Halt, is_agents: bool) -> Stop | Arrival | None:
        tid = halt.tid
        if halt.cause is Cause.WATCH:
            return await self.binder.on_watch(tid, halt.detail)
        if halt.cause is Cause.OTHER_BREAKPOINT:
            return Stop("breakpoint", tid)
        if halt.cause is Cause.SIGNAL:
            if await self.trap.caused(halt):
                return await self.trap.sprung(halt)
            return await self._crashes.on_signal(tid, halt.detail)
        sites, pc = self._image.sites, (await self._image.native.registers(tid))["rip"]
        claims = [] if (tid, pc) in sites.excused else sites.at(pc)
        sites.excused.discard((tid, pc))
        outcomes = [await claim.on_hit(tid) for claim in claims if claim.is_routine or not is_agents]
        stops = [outcome for outcome in outcomes if isinstance(outcome, Stop)]
        if stops:
            return attrs.evolve(
                stops[0], ids=tuple(dict.fromkeys(number for stop in stops for number in stop.ids))
            )
        return next(filter(None, outcomes), None)

    async def report(self, report: Report, agent: AgentLink, serial: int) -> Stop | Report | None:
        """`serial` is that of the step in progress. A thread with nothing to show is resumed."""
        if report.reason == "exception":
            return await python_exception(self._image, self.throws.origins, report)
        if report.reason == "step" and report.serial == serial:
            return report
        for each in self._ledger:
            each.has_stopped_python |= each.id in report.ids
        sorts = {each.id: each.wish.sort for each in self._ledger}
        ids = tuple(number for number in report.ids if number in sorts)
        if report.reason == "breakpoint" and (ids or not report.ids):
            return Stop((sorts[ids[0]] if ids else Sort.LINE).value, report.tid, report, ids)
        agent.resume(report.tid)
        return None
