"""What the native debugger reports."""

import enum
from collections.abc import Iterable, Sequence
from typing import Any

from attrs import field, frozen


class StopCause(enum.Enum):
    BREAKPOINT = enum.auto()
    # One that the user made with a command of the debugger's own.
    OTHER_BREAKPOINT = enum.auto()
    WATCH = enum.auto()
    SIGNAL = enum.auto()
    EXEC = enum.auto()


@frozen
class Rewound:
    """A system call that a halt has interrupted, and that its thread is to make again."""

    # The address after it, the result that the kernel had left, and the thread's mask of signals.
    pc: int
    result: int
    blocked: int


@frozen
class StopEvent:
    """A thread has stopped by itself. It stays there until it is released."""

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
    # As in `MachineFrame`.
    sp: int
    shares_sp: bool
    # How many inlined calls deep it is in its machine frame.
    depth: int


def _pieces(pieces: Iterable[Any]) -> "tuple[str | Value, ...]":
    return tuple(Value(**each) if isinstance(each, dict) else each for each in pieces)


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
    # For a container or a wrapper, a value of `native.inside.datum.Form`.
    form: str = ""
    # The text again, if there are structs in it, with each of those as a value.
    pieces: "tuple[str | Value, ...]" = field(default=(), converter=_pieces)
    # NumPy's name for the type of a number, or of the numbers that it points to or is an array of.
    dtype: str = ""
    # For an array of numbers, the address of the first, and the length and the stride in bytes of each axis.
    data: int = 0
    axes: Sequence[Sequence[int]] = ()
    # Whether it is a pointer that the user has given a count.
    is_counted: bool = False
    # For an automatic variable, its line, and whether the frame is at the first instruction of its block.
    declared_at: int = 0
    starts_block: bool = False


@frozen
class Instruction:
    address: int
    size: int
    text: str
