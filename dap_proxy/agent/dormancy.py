"""The agent of a child without a session. It has the parent's breakpoints, and asks for one to stop."""

from __future__ import annotations

import sys
from itertools import count

from . import handshake, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .agent import Agent
    from .breakpoints import Breakpoint
    from .connection import Json

# The session may need the GIL a few times before it has joined.
_MOST_GREETINGS = 10_000


class Dormancy:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._shared = agent.native.shared
        # For each breakpoint that the child has had without a session, the id that its session knows it by.
        self._ids: dict[int, int] = {}

    @property
    def is_on(self) -> bool:
        return bool(self._shared[words.DORMANT] and self._shared[words.ACTIVE])

    def begin(self, role: str) -> None:
        """After a fork. Each process counts its own hits."""
        text = role.encode(errors="replace")[: words.ROLE_BYTES - 1] + b"\0"
        self._shared[words.ROLE :].cast("B")[: len(text)] = text
        for breakpoint in self._agent.engine.breakpoints.all():
            breakpoint.hits = count(1)
        self._agent.engine.refresh(restart=False)

    def tell(self, addresses: str, event: Json) -> None:
        """A log message goes to the parent's console."""
        if "text" in event:
            handshake.greet(addresses, {"output": event["text"]})

    def end(self, addresses: str) -> bool:
        """Waits until a session has joined. False if the child gets none."""
        hello, failures = {"stops": True, "argv": sys.orig_argv, "role": "fork"}, 0
        for _ in range(_MOST_GREETINGS):
            if not self.is_on:
                return bool(self._shared[words.ACTIVE])
            if not handshake.greet(addresses, hello):
                if (failures := failures + 1) > 1:
                    break
                # The proxy looks whether this thread has moved to another network namespace.
                self._agent.native.call("unreachable", 0, False)
        return False

    def carry_over(self, earlier: list[Breakpoint], stays_dormant: bool) -> None:
        """A session has joined, and has set its breakpoints in the place of the earlier ones."""
        now = {each.key: each for each in self._agent.engine.breakpoints.all()}
        self._ids = {old.id: now[old.key].id for old in earlier if old.key in now}
        for old in earlier:
            if old.key in now:
                now[old.key].hits = old.hits
        self._shared[words.DORMANT] = stays_dormant

    def renumber(self, report: Json) -> bool:
        """False if the session has none of the breakpoints that were hit."""
        if "ids" in report:
            report["ids"] = [self._ids[each] for each in report["ids"] if each in self._ids]
        return bool(report.get("ids", True))
