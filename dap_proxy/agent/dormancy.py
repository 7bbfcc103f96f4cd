"""The agent of a child without a session. It has the parent's breakpoints, and asks for one to stop."""

from __future__ import annotations

import sys
from itertools import count

from . import handshake, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .agent import Agent
    from .connection import Json

# The session may need the GIL a few times before it has joined.
_MOST_GREETINGS = 10_000


class Dormancy:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._shared = agent.native.shared
        # Of the breakpoints that the child has had without a session: the keys by id, and the hits by key.
        self._keys: dict[int, str] = {}
        self._hits: dict[str, count[int]] = {}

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

    def remember(self) -> None:
        """A session joins. It has no breakpoints until its editor has sent them, which may take a while."""
        earlier = self._agent.engine.breakpoints.all() if self.is_on else []
        self._keys = {each.id: each.key for each in earlier}
        self._hits = {each.key: each.hits for each in earlier}

    def carry_over(self) -> None:
        """The session has set breakpoints, which go on counting where the earlier ones have left off."""
        for each in self._agent.engine.breakpoints.all():
            each.hits = self._hits.pop(each.key, each.hits)

    def renumber(self, report: Json) -> bool:
        """False if the session has none of the breakpoints that were hit."""
        if "ids" in report:
            hit = set(map(self._keys.get, report["ids"]))
            report["ids"] = [each.id for each in self._agent.engine.breakpoints.all() if each.key in hit]
        return bool(report.get("ids", True))
