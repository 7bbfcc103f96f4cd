"""What a conversation with an editor keeps from one request to the next."""

import enum
import itertools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import anyio
import anyio.abc
from attrs import define, field, frozen

from dap_proxy.breakpoints.table import Breakpoint, BreakpointTable
from dap_proxy.control.jumps import Destination
from dap_proxy.control.runner import Runner
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.editor import Editor
from dap_proxy.session.pausing import Pausing
from dap_proxy.session.relay import Relay
from dap_proxy.session.run import Run
from dap_proxy.session.thread_events import ThreadEvents
from dap_proxy.stepping.targets import Call
from dap_proxy.symbols.frames import Frame
from dap_proxy.symbols.sources import Location
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.waiting import Signal

if TYPE_CHECKING:
    from dap_proxy.values.tree import Node, Variable

T = TypeVar("T")


class Handles(Generic[T]):
    """Ids for the things of one stop. They only rise, so a stale one is never mistaken for a new one."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._ids = itertools.count(1)
        self._items: dict[int, T] = {}
        self._by_key: dict[object, int] = {}

    def add(self, item: T, key: object = None) -> int:
        number = self._by_key.get(key) or next(self._ids)
        self._items[number] = item
        if key is not None:
            self._by_key[key] = number
        return number

    def __getitem__(self, number: int) -> T:
        if number not in self._items:
            raise UserError(f"There is no {self._noun} {number} at this stop. Ask for the stack again.")
        return self._items[number]

    def clear(self) -> None:
        self._items.clear()
        self._by_key.clear()


@define
class Opened:
    node: "Node"
    tid: int
    # The children that the editor has been given, by name.
    shown: dict[str, "Variable"] = field(factory=dict)


class Session:
    def __init__(self, editor: Editor, tasks: anyio.abc.TaskGroup) -> None:
        self.editor = editor
        self.tasks = tasks
        self.capabilities: Json = {}
        self.breakpoint_table = BreakpointTable(self._breakpoint_changed)
        self.configured = anyio.Event()
        self.run: Run | None = None
        # While it is open, another dap-proxy answers all requests.
        self.relay: Relay | None = None
        self.restarting = anyio.Lock()
        # The user has ended the session, so a restart that is under way starts no program.
        self.is_ending = False
        self.frames: Handles[tuple[int, Frame]] = Handles("frame")
        self.nodes: Handles[Opened] = Handles("variable")
        self.calls: Handles[tuple[int, Call]] = Handles("call to step into")
        self.destinations: Handles[Destination] = Handles("line to jump to")
        # For code without a file, the thread and the key of the last frame that was seen to run it.
        self.texts: Handles[tuple[int, tuple[int, int, int]]] = Handles("source")
        self.thread_names: dict[int, str] = {}
        self.thread_events = ThreadEvents(editor)
        # Breakpoints that the editor has not yet been told the ids of.
        self.unannounced: set[Breakpoint] = set()
        self.breakpoints_settled = Signal()
        self.pausing = Pausing(editor.say, tasks)

    @property
    def runner(self) -> Runner:
        if self.run is None or self.run.runner is None or self.run.ended.is_set():
            raise UserError("No program is being debugged. Send launch or attach first.")
        return self.run.runner

    @property
    def listed_children(self) -> dict[int, str]:
        return self.run.children.listed if self.run else {}

    def describe(self, breakpoint: Breakpoint) -> Json:
        status = breakpoint.status
        position = (
            self.editor.position(Location(status.path, status.line)) if status.path and status.line else {}
        )
        message = {"message": status.message} if status.message else {}
        return {"id": breakpoint.id, "verified": status.verified, **message, **position}

    def _breakpoint_changed(self, breakpoint: Breakpoint) -> None:
        if breakpoint not in self.unannounced:
            self.editor.event("breakpoint", {"reason": "changed", "breakpoint": self.describe(breakpoint)})

    def leave_stop(self) -> None:
        for handles in (self.frames, self.nodes, self.calls, self.destinations):
            handles.clear()

    def show_stop(self, stop: Stop) -> None:
        body: Json = {"reason": stop.reason.value, "threadId": stop.tid, "allThreadsStopped": True}
        if stop.ids:
            body["hitBreakpointIds"] = stop.ids
        if stop.exception:
            body.update(text=stop.exception["exceptionId"], description=stop.exception["description"])
        self.thread_events.update(self.runner)
        self.editor.event("stopped", body)
        if stop.reason is StopReason.PAUSE and self.runner.target.is_live:
            self.tasks.start_soon(self.pausing.explain, self.runner, stop)


class Needs(enum.Enum):
    NOTHING = enum.auto()
    # These two run with the run loop's lock.
    PROGRAM = enum.auto()
    STOP = enum.auto()


Respond = Callable[[Session, Arguments], Awaitable[Json | None]]


@frozen
class Handler:
    respond: Respond
    needs: Needs
    capabilities: Json
    # It ends an evaluation that is under way instead of waiting for it.
    is_urgent: bool


class Family(dict[str, Handler]):
    def handles(
        self,
        command: str,
        needs: Needs = Needs.NOTHING,
        *supports: str,
        urgent: bool = False,
        **capabilities: Any,
    ) -> Callable[[Respond], Respond]:
        def add(respond: Respond) -> Respond:
            self[command] = Handler(respond, needs, {**dict.fromkeys(supports, True), **capabilities}, urgent)
            return respond

        return add
