"""The proxy's end of the conversation with one agent."""

import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from attrs import field, frozen

from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json
from dap_proxy.waiting import Signal


@frozen
class Report:
    """A thread has parked itself in the agent, and stays there until it is resumed."""

    tid: int
    # breakpoint, step, exception, or held: it only waits for another thread's stop to end.
    reason: str
    # `agent.frames.Key` of the frame to show on top.
    top: list[int] | None = None
    ids: list[int] = field(factory=list)
    serial: int = 0
    # The step ended because a function is returning to `top`.
    returned: bool = False
    mode: str = ""
    exception: Json | None = None


class Connection:
    def __init__(self, channel: Channel, pid: int, hello: Json) -> None:
        self.channel = channel
        self.pid = pid
        self.hello = hello
        self.closed = False
        # From the agent's `ready`: its thread, and the addresses of its entry point, its exception and the
        # word that withdraws requests.
        self.listener = self.entry = self.cancelled = self.withdrawn = 0
        # The program has not run yet, and waits for `start`.
        self.waits: bool = hello.get("waits", False)
        # Whether the listener has been asked to take the GIL, and whether it has it.
        self.seizing = self.seized = False
        self.reports: deque[Report] = deque()
        self.parked: dict[int, Report] = {}
        self.replies: dict[int, Json | None] = {}
        # Each of these may have left the agent with other breakpoints than it was last given.
        self.upsets = 0
        self._is_holding = False
        self._ids = itertools.count(1)

    def post(self, operation: str, arguments: Json | None = None, **fields: Any) -> None:
        """Any message ends a seizure."""
        self.seized = False
        self.channel.send({"op": operation, "arguments": arguments or {}, **fields})

    def request(self, operation: str, arguments: Json, tid: int) -> int:
        """Gives the key of the reply in `replies`. The thread carries it out if it is parked."""
        number = next(self._ids)
        self.replies[number] = None
        self.post(operation, arguments, id=number, on=tid)
        return number

    def seize(self) -> None:
        """Asks the listener to take the GIL and keep it, which brings all Python threads to safe points."""
        if not self.seizing and not self.seized:
            self.post("seize")
            self.seizing = True

    def resume(self, tid: int, step: str | None = None, serial: int = 0) -> None:
        if report := self.parked.pop(tid, None):
            if report in self.reports:
                self.reports.remove(report)
            self.post("resume", on=tid, step=step, serial=serial)

    def hold(self) -> None:
        """Has the other Python threads park at their next line."""
        self._is_holding = True
        self.post("hold")

    def release(self, keep_serial: int, always: bool) -> None:
        """Lets the held threads go, and ends the steps older than this one.

        Unless it must, this leaves the listener asleep, where it springs no trap and wants no GIL.
        """
        if self._is_holding or always:
            self._is_holding = False
            self.parked = {tid: report for tid, report in self.parked.items() if report.reason != "held"}
            self.post("release", {"keep": keep_serial})

    async def listen(self, changed: Signal, on_output: Callable[[str], Awaitable[None]]) -> None:
        try:
            while message := await self.channel.receive():
                if message.get("event") == "output":
                    await on_output(message["text"])
                else:
                    self._take(message)
                    changed.notify()
        except (BadMessage, BrokenStream):
            await on_output("The program has written to the debugger's socket. Python debugging has ended.\n")
        finally:
            self.close()
            changed.notify()

    def _take(self, message: Json) -> None:
        event = message.pop("event", None)
        if event == "ready":
            self.listener, self.entry = message["listener"], message["entry"]
            self.cancelled, self.withdrawn = message["cancelled"], message["withdrawn"]
        elif event == "stopped":
            report = self.parked[message["tid"]] = Report(**message)
            if report.reason != "held":
                self.reports.append(report)
        elif event == "left":
            self.parked.pop(message["tid"], None)
        elif event in ("seized", "missed"):
            self.seizing, self.seized = False, event == "seized"
        elif message.get("id") in self.replies:
            self.replies[message["id"]] = message
        elif message.get("id") or event == "outdated":
            self.upsets += 1

    def close(self) -> None:
        self.closed, self.seized = True, False
        self.parked.clear()
        self.reports.clear()
        self.channel.stream.close()
