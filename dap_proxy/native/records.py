"""What the native debugger reports."""

import enum

from attrs import field, frozen


class StopCause(enum.Enum):
    BREAKPOINT = enum.auto()
    # One that the user made with a command of the debugger's own.
    OTHER_BREAKPOINT = enum.auto()
    WATCH = enum.auto()
    SIGNAL = enum.auto()
    EXEC = enum.auto()


@frozen
class StopEvent:
    """A thread has stopped by itself. It is parked until released."""

    tid: int
    cause: StopCause
    # The signal's number, or the watch's handle.
    detail: int = 0


@frozen
class Place:
    """A point in the source. In a chain of them, all but the last are inlined."""

    function: str
    file: str
    line: int


@frozen
class FrameRef:
    """A frame, by what stays the same while newer frames come and go."""

    tid: int
    sp: int
    # How many inlined calls deep it is in its machine frame.
    depth: int


@frozen
class Value:
    name: str
    text: str
    type: str = ""
    # For `children` and `assign`; 0 if there are none. Good until `forget`.
    reference: int = 0
    # The number of children, if they page by index.
    length: int | None = None
    expression: str | None = None
    address: int | None = None
    size: int = 0
    # Where it points, if it is a pointer.
    pointer: int | None = None
    # The value, if it is a number, a truth value or a string.
    plain: int | float | bool | str | None = None
    # The struct that it is or points to, then everything that starts at that address: bases, first members.
    layout: tuple[str, ...] = field(default=(), converter=tuple)


@frozen
class Instruction:
    address: int
    size: int
    text: str
