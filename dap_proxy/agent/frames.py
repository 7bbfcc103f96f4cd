"""Names for frames that the proxy, which reads them from memory, and the agent both understand."""

import _thread
import ctypes
import os
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from .link import Json

# A code object's address, and how many older frames of the thread run the same code.
# With 0 for the address, the number is that of a finished frame from a traceback.
Key = Sequence[int]

_MOST_CAUSES = 8
_MOST_ARGUMENTS = 8


def chain(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def key(frame: FrameType) -> Key:
    return id(frame.f_code), sum(older.f_code is frame.f_code for older in chain(frame.f_back))


def drop_snapshot(frame: FrameType) -> None:
    """Lets go of the copy of its locals that a traced frame keeps once they have been looked at.

    3.10 renews the copy at every line, and from 3.13 there is none.
    """
    code = frame.f_code
    if (3, 11) <= sys.version_info < (3, 13) and code.co_flags & 1:
        snapshot = frame.f_locals
        if sys.getrefcount(snapshot) == 3:
            # Else 3.11 would copy the emptied dict back after the trace function.
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                snapshot.pop(name, None)


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {text}" if (text := _message(error)) else type(error).__name__


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<str() failed>"


class Frames:
    def __init__(self) -> None:
        self._finished: dict[int, FrameType] = {}
        self._owners: dict[int, list[int]] = {}
        self._count = 0
        self._snapshots: dict[int, list[tuple[dict[str, Any], tuple[str, ...]]]] = {}

    def find(self, ident: int, wanted: Key) -> FrameType:
        code, ordinal = wanted
        if not code:
            return self._finished[ordinal]
        frames = list(chain(sys._current_frames().get(ident)))
        matches = [at for at, frame in enumerate(frames) if id(frame.f_code) == code][::-1]
        if ordinal >= len(matches):
            raise LookupError("That frame has returned.")
        at = matches[ordinal]
        callee = frames[at - 1].f_code
        # The callee is `_enter` at a native stop, and part of a trace function at a Python stop.
        is_ours = "pydevd" in callee.co_filename or callee.co_filename.startswith(os.path.dirname(__file__))
        if ident == _thread.get_ident() and (not is_ours or callee.co_name == "_enter"):
            self._note_snapshot(frames[at])
        return frames[at]

    def _note_snapshot(self, frame: FrameType) -> None:
        """Before 3.13, looking at a function's locals copies them into a dict that the frame keeps."""
        if sys.version_info < (3, 13) and frame.f_code.co_flags & 1:
            snapshot = frame.f_locals
            # The frame's, this variable's and the argument's: more means that the program holds `locals()`.
            if sys.getrefcount(snapshot) == 3:
                code = frame.f_code
                names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
                self._snapshots.setdefault(_thread.get_ident(), []).append((snapshot, names))

    def clear_snapshots(self) -> None:
        """Lets go of the references that looking at this thread's frames has taken.

        It must happen in the same stop: after a trace function, Python copies the dict back into the frame.
        """
        for snapshot, names in self._snapshots.pop(_thread.get_ident(), ()):
            for name in names:
                snapshot.pop(name, None)

    def begin_stop(self) -> None:
        self._snapshots.pop(_thread.get_ident(), None)

    def end_stop(self) -> None:
        self.clear_snapshots()
        for number in self._owners.pop(_thread.get_ident(), ()):
            del self._finished[number]

    def describe_exception(self, error: BaseException, current: FrameType | None) -> Json:
        """`frames` are those that the exception has already left, innermost first."""
        live, left = set(chain(current)), []
        traceback = error.__traceback__
        while traceback:
            if (frame := traceback.tb_frame) not in live:
                self._count += 1
                self._finished[self._count] = frame
                self._owners.setdefault(_thread.get_ident(), []).append(self._count)
                code = frame.f_code
                left.append([self._count, code.co_name, code.co_filename, traceback.tb_lineno or 0])
            traceback = traceback.tb_next
        details = _details(error, _MOST_CAUSES)
        # The proxy knows an exception that began in C++ by the address of its message.
        arguments = [id(each) for each in vars(BaseException)["args"].__get__(error)[:_MOST_ARGUMENTS]]
        return {"frames": left[::-1], "details": details, "arguments": arguments}


def _details(error: BaseException, depth: int) -> Json:
    lines, traceback = [], error.__traceback__
    while traceback:
        code = traceback.tb_frame.f_code
        lines.append(f'  File "{code.co_filename}", line {traceback.tb_lineno}, in {code.co_name}\n')
        traceback = traceback.tb_next
    kind = type(error)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return {
        "message": _message(error),
        "typeName": kind.__qualname__,
        "fullTypeName": f"{kind.__module__}.{kind.__qualname__}",
        "stackTrace": "".join(lines),
        "innerException": [_details(cause, depth - 1)] if cause is not None and depth else [],
    }
