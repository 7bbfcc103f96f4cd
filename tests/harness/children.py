"""The editor's part in following child processes: a new server and a session for each `startDebugging`."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from tests.harness.client import TIMEOUT, Json, RequestFailed
from tests.harness.story import Debug, Target


class Children:
    """Gives each descendant's session the same breakpoints, and plays `story` on it in a thread."""

    def __init__(
        self,
        parent: Debug,
        new_debug: Callable[[], Debug],
        breakpoints: Sequence[Target] = (),
        story: Callable[[Debug], object] = lambda child: child,
    ) -> None:
        self._new_debug, self._breakpoints, self._story = new_debug, breakpoints, story
        self._arrivals: queue.Queue[tuple[str, Future]] = queue.Queue()
        self._starting, self._is_slow = threading.Lock(), parent.is_slow
        parent.client.hooks["startDebugging"] = self._open

    def next(self, timeout: float = TIMEOUT) -> tuple[str, object]:
        """The next session's name without its pid, and what its story returned."""
        name, outcome = self._arrivals.get(timeout=timeout)
        return name, outcome.result(timeout)

    def all(self, timeout: float = TIMEOUT) -> list[tuple[str, object]]:
        """As `next`, for all sessions opened so far."""
        return [self.next(timeout) for _ in range(self._arrivals.qsize())]

    def that_stopped(self) -> list[tuple[str, object]]:
        """As `all`, for `each_stop`. A long-lived child is offered too, and may end before the attach."""
        found = []
        for _ in range(self._arrivals.qsize()):
            try:
                found.append(self.next())
            except RequestFailed as failure:
                assert "ended" in str(failure)
        return [(name, stops) for name, stops in found if stops]

    def _open(self, arguments: Json) -> None:
        outcome: Future = Future()
        name, _, pid = arguments["configuration"]["name"].rpartition(" ")
        assert pid == f"[{arguments['configuration']['processId']}]"
        self._arrivals.put((name, outcome))
        threading.Thread(target=self._play, args=[arguments, outcome], daemon=True).start()

    def _play(self, arguments: Json, outcome: Future) -> None:
        try:
            with self._starting:
                child = self._new_debug()
            child.is_slow = self._is_slow
            child.client.hooks["startDebugging"] = self._open
            child.start(arguments["request"], arguments["configuration"], self._breakpoints)
            outcome.set_result(self._story(child))
        except BaseException as error:
            outcome.set_exception(error)


def each_stop(look: Callable[[Debug], object], timeout: float = TIMEOUT) -> Callable[[Debug], list[object]]:
    """A story that continues to the end, and returns what `look` saw at each stop."""

    def story(debug: Debug) -> list[object]:
        client, seen = debug.client, []
        while True:
            client.wait(lambda: client.untaken("stopped") or client.untaken("terminated"), "a stop", timeout)
            if not client.untaken("stopped"):
                return seen
            debug.wait_stop()
            seen.append(look(debug))
            debug.begin("continue")

    return story
