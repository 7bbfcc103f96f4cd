"""What happens to a program under control."""

import enum
from collections.abc import Awaitable, Callable

from attrs import field, frozen

from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import NativeFrame, Note
from dap_proxy.symbols.sources import Location


class StopReason(enum.Enum):
    """The values are DAP's."""

    ENTRY = "entry"
    STEP = "step"
    GOTO = "goto"
    PAUSE = "pause"
    EXCEPTION = "exception"
    BREAKPOINT = "breakpoint"
    FUNCTION_BREAKPOINT = "function breakpoint"
    INSTRUCTION_BREAKPOINT = "instruction breakpoint"
    DATA_BREAKPOINT = "data breakpoint"


class StepKind(enum.Enum):
    """The values are the agent's."""

    IN = "in"
    OVER = "over"
    OUT = "out"
    # Up to the first line of the user's Python code.
    ENTRY = "entry"


class ParkReason(enum.Enum):
    """Why a thread has parked in the agent. The values are the agent's."""

    BREAKPOINT = "breakpoint"
    STEP = "step"
    EXCEPTION = "exception"
    # It only waits for another thread's stop to end.
    HELD = "held"


@frozen
class Report:
    """A thread has parked itself in the agent, and stays there until it is resumed."""

    tid: int
    reason: ParkReason = field(converter=ParkReason)
    # `agent.frames.Key` of the frame to show on top.
    top: list[int] | None = None
    # The breakpoints that were hit.
    ids: list[int] = field(factory=list)
    # The serial number of the step that has ended.
    serial: int = 0
    # The step ended because a function is returning to `top`.
    returned: bool = False
    # The step has come to the instruction that it was to run until.
    reached: bool = False
    # The thread is about to begin a line, and so may jump to another.
    at_line: bool = False
    # DAP's `breakMode`, and what the agent has found out about the exception.
    mode: str = ""
    exception: Json | None = None


@frozen
class Stop:
    """A stop for the editor to show."""

    reason: StopReason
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
    # The newest machine frames that are not shown, since they are a signal handler's.
    hidden_frames: int = 0
    # The thread is inside the interpreter, at a point where Python may run.
    between_calls: bool = False
    # The native call that has just returned, and whose result is still in the registers.
    returned: NativeFrame | None = None
    # The step has come to the instruction that it was to run until.
    reached: bool = False


@frozen
class Arrival:
    """The stepping thread has reached an address that its step has a trap at."""

    address: int


# Runs the program until this thread arrives somewhere in its step, or until any stop.
NextEvent = Callable[[int], Awaitable[Stop | Arrival | Report]]
