"""The threads that have parked in the agent, each with a connection on which it answers requests."""

import itertools
from collections import deque
from collections.abc import Awaitable, Callable

from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json
from dap_proxy.target.events import ParkReason, Report, StepKind
from dap_proxy.waiting import Signal


class ParkedThreads:
    def __init__(self, changed: Signal, outer_id: Callable[[int], int]) -> None:
        self._outer_id = outer_id
        self._changed = changed
        # Told when the agent has news of breakpoints as the program runs.
        self.on_placed: Callable[[list[Json]], None] = lambda placed: None
        self._parked: dict[int, tuple[Report, Channel]] = {}
        self._channels: set[Channel] = set()
        self._numbers = itertools.count(1)
        # Stops that have not been shown yet, oldest first.
        self.reports: deque[Report] = deque()
        # By the number of each request that is waited for, its reply.
        self.replies: dict[int, Json | None] = {}
        # Whether threads that park only because another has stopped are to stay.
        self.keeps_bystanders = False

    def __contains__(self, tid: object) -> bool:
        return tid in self._parked

    def report(self, tid: int) -> Report | None:
        return self._parked[tid][0] if tid in self._parked else None

    def post(self, tid: int, operation: str, arguments: Json | None = None, number: int = 0) -> None:
        if tid in self._parked:
            self._parked[tid][1].send({"op": operation, "arguments": arguments or {}, "id": number})

    def request(self, tid: int, operation: str, arguments: Json) -> int:
        """Gives the key of the reply in `replies`."""
        number = next(self._numbers)
        self.replies[number] = None
        self.post(tid, operation, arguments, number)
        return number

    def resume(
        self, tid: int, step: StepKind | None = None, serial: int = 0, until: int = 0, interrupt: bool = False
    ) -> None:
        order = {"step": step and step.value, "serial": serial, "until": until, "interrupt": interrupt}
        self.post(tid, "resume", order)
        self._drop(tid)

    def _drop(self, tid: int) -> None:
        if tid in self._parked and (report := self._parked.pop(tid)[0]) in self.reports:
            self.reports.remove(report)

    def release_bystanders(self, but: int = 0) -> None:
        self.keeps_bystanders = False
        for tid, (report, _) in list(self._parked.items()):
            if report.reason is ParkReason.HELD and tid != but:
                self.resume(tid)

    async def listen(
        self,
        channel: Channel,
        on_output: Callable[[str], Awaitable[None]],
        line_of: Callable[[list[str | int]], str | None],
    ) -> None:
        """Serves one connection, which the agent may use for one stop after another."""
        self._channels.add(channel)
        channel.send({"event": "welcome"})
        try:
            while message := await channel.receive():
                if message.get("event") == "output":
                    await on_output(str(message["text"]))
                elif message.get("event") == "line":
                    channel.send({"line": line_of(message["pieces"])})
                else:
                    self._take(channel, message)
                    self._changed.notify()
        except (BadMessage, BrokenStream, KeyError, TypeError, ValueError):
            await on_output("The program has written to the debugger's socket.\n")
        finally:
            self._channels.discard(channel)
            for tid in [tid for tid, (_, own) in self._parked.items() if own is channel]:
                self._drop(tid)
            self._changed.notify()

    def _take(self, channel: Channel, message: Json) -> None:
        if message.get("event") == "placed":
            self.on_placed(message["placed"])
        elif message.get("event") == "stopped":
            report = Report(**{**message["report"], "tid": self._outer_id(message["report"]["tid"])})
            self._parked[report.tid] = report, channel
            if report.reason is not ParkReason.HELD:
                self.reports.append(report)
            elif not self.keeps_bystanders:
                # Its report has crossed the end of the stop.
                self.resume(report.tid)
        elif message["id"] in self.replies:
            self.replies[message["id"]] = message

    def close(self) -> None:
        """Each parked thread goes on, and has the agent stand down."""
        self._parked.clear()
        self.reports.clear()
        for channel in list(self._channels):
            channel.stream.close()
