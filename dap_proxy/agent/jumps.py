"""Jump to Cursor in a Python frame."""

from __future__ import annotations

from .breakpoints import NoWarnings, lines_of, with_nested

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType


def destination(frame: FrameType, wanted: int) -> int | None:
    """The first line with code from the wanted one on, if that is in the frame's own function."""
    code = frame.f_code
    line = min((at for each in with_nested(code) for at in lines_of(each) if at >= wanted), default=None)
    is_in_body = code.co_name == "<module>" or wanted > code.co_firstlineno
    return line if is_in_body and line in lines_of(code) else None


def jump(frame: FrameType, line: int) -> str | None:
    """For a frame that waits in the event for a line. Gives CPython's reason if it refuses."""
    # Before 3.12, only a frame with a trace function may jump.
    tracer = frame.f_trace
    frame.f_trace = tracer or id  # type: ignore[assignment]
    try:
        with NoWarnings():
            frame.f_lineno = line  # type: ignore[misc]
    except ValueError as error:
        return str(error)
    finally:
        frame.f_trace = tracer
    return None
