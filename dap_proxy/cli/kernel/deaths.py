"""Tells the running cell why the kernel dies, and ends the cells that it leaves unanswered."""

import signal

from dap_proxy.cli.kernel import reports
from dap_proxy.cli.kernel.relay import Execution, Relay
from dap_proxy.cli.kernel.view import View
from dap_proxy.cli.screen import Screen
from dap_proxy.protocol.wire import Json


def _error(name: str, value: str, lines: list[str]) -> Json:
    return {"ename": name, "evalue": value, "traceback": lines}


def _ending(status: int) -> str:
    if status >= 0:
        return f"The kernel has exited with status {status}."
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    hint = " The usual cause is that the machine or the job has run out of memory." * (name == "SIGKILL")
    return f"The kernel was ended by {name}.{hint}"


class Deaths:
    def __init__(self, view: View, relay: Relay) -> None:
        self._view, self._relay = view, relay
        # The last crash, and the cell that it was reported in. A sanitizer may let the kernel live on.
        self._crash: tuple[Execution | None, Json] | None = None

    async def is_crash(self, stop: Json) -> bool:
        """A Python exception has details, and a signal that the program handles is not "unhandled"."""
        if stop["reason"] != "exception":
            return False
        info = await self._view.request("exceptionInfo", threadId=stop["threadId"])
        return info["breakMode"] == "unhandled" and "details" not in info

    async def report_crash(self, stop: Json, pid: int) -> None:
        view, relay = self._view, self._relay
        await view.begin_stop(stop["threadId"])
        await relay.settle()
        if execution := view.execution_in(pid, relay.executions.values()):
            relay.number_up_to(execution)
        execution = execution or relay.running
        lines = await reports.crash(view, stop, pid)
        self._crash = execution, _error(stop["text"], stop["description"].partition("\n")[0], lines)
        relay.publish("error", self._crash[1], execution.request if execution else relay.last_execution)
        Screen(2).say(reports.plain(lines))

    def conclude(self, status: int, last_words: str) -> bool:
        """True if a cell has failed. `last_words` are the debug session's, if that has ended the kernel."""
        relay, (culprit, error) = self._relay, self._crash or (None, {})
        executions = list(relay.executions.values())
        if culprit not in executions and (culprit := relay.running):
            cause = last_words.strip() or _ending(status)
            error = _error("KernelDied", cause, [cause])
            relay.publish("error", error, culprit.request)
        outcome: Json = {"status": "ok", "user_expressions": {}, "payload": []}
        for execution in executions:
            relay.conclude(execution, {"status": "error", **error} if execution is culprit else outcome)
            if execution is culprit:
                outcome = {"status": "aborted"}
        return culprit is not None
