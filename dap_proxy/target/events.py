"""What happens to a program under control."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from attrs import frozen

from dap_proxy.agent_client.connection import Report
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import Note
from dap_proxy.symbols.sources import Location


@frozen
class Stop:
    """A stop for the editor to show."""

    reason: str
    tid: int
    # Set for a stop in Python. Otherwise the native debugger holds the whole process.
    report: Report | None = None
    ids: tuple[int, ...] = ()
    # The inlined frame to show on top, where several begin at one address, and the line to show for it.
    depth: int | None = None
    location: Location | None = None
    # The body of DAP's `exceptionInfo`.
    exception: Json | None = None
    # Frames to list below the live ones.
    history: tuple[Note, ...] = ()
    # The thread gets this signal when it goes on.
    signal: int = 0
    # The thread is inside the interpreter, at a point where Python may run.
    between_calls: bool = False


@frozen
class Arrival:
    """The stepping thread has reached an address in its trap."""

    address: int


class Observer(Protocol):
    """The editor, as control sees it."""

    def say(self, text: str, location: Location | None = None) -> None: ...

    async def log(self, text: str, location: Location | None = None) -> None: ...

    def progress(self, title: str) -> AbstractAsyncContextManager[None]: ...

    def libraries_changed(self, library: Library, reason: str) -> None: ...


class Interrupted(Exception):
    """Another stop has come before the end of a step."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop


# Runs the program until this thread, in the step with this serial, arrives somewhere. Raises Interrupted.
NextEvent = Callable[[int, int], Awaitable[Arrival | Report]]
