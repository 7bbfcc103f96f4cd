"""Frames and their variables, under names that the proxy, which reads them from memory, also understands."""

from __future__ import annotations

import _thread
import sys
from itertools import count
from sys import _current_frames, _getframe

from . import templates
from .environment import FOLDER
from .rules import DJANGO_METHOD, is_debuggers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence
    from types import CodeType, FrameType, TracebackType
    from typing import Any

    from .connection import Json
    from .native import Native

    # A code object's address, and how many older frames of the thread run the same code.
    # With 0 for the address, the number is that of a finished frame from a traceback.
    Key = Sequence[int]

_MOST_CAUSES = 8
_MOST_ARGUMENTS = 8
_CO_OPTIMIZED = 1
GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x200
# Before 3.13, `f_locals` is a copy that the frame keeps, and that CPython may later write back.
_COPIES_LOCALS = sys.version_info < (3, 13)
_Cell: Any = type(((lambda value: lambda: value)(0).__closure__ or ())[0])
DELETED = object()


def chain(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def caller() -> FrameType | None:
    """The newest frame of this thread that is not the agent's."""
    return next((it for it in chain(_getframe(1)) if not it.f_code.co_filename.startswith(FOLDER)), None)


def key(frame: FrameType) -> Key:
    code = frame.f_code
    return id(code), sum(older.f_code is code for older in chain(frame.f_back))


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {text}" if (text := _message(error)) else type(error).__name__


def release_traceback(error: BaseException) -> None:
    """The frames of a failed evaluation refer to its error, and would keep the program's objects alive."""
    errors = [error]
    for each in errors:
        traceback = each.__traceback__
        if traceback and traceback.tb_frame.f_code.co_filename.startswith(FOLDER):
            each.__traceback__ = None
            errors += filter(None, [each.__context__])
            while traceback := traceback.tb_next:
                if is_debuggers(traceback.tb_frame.f_code.co_filename):
                    traceback.tb_frame.clear()


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<str() failed>"


def _slot_names(code: CodeType) -> tuple[str, ...]:
    """A module or a class has only those of its inlined comprehensions."""
    if not code.co_flags & _CO_OPTIMIZED:
        return code.co_varnames
    plain, cells = code.co_varnames, code.co_cellvars
    if sys.version_info >= (3, 11) and cells:
        cells = tuple(name for name in cells if name not in plain)
    return plain + cells + code.co_freevars


class Frames:
    def __init__(self, native: Native) -> None:
        self._native = native
        self._finished: dict[int, FrameType] = {}
        self._owners: dict[int, list[int]] = {}
        self._numbers = count(1)

    def find(self, ident: int, wanted: Key) -> FrameType:
        code, ordinal = wanted
        if not code:
            return self._finished[ordinal]
        # A variable that held this function's own frame would keep it, and all its callers, from being freed.
        matches = [it for it in chain(_current_frames().get(ident)) if id(it.f_code) == code][::-1]
        if ordinal >= len(matches):
            raise LookupError("That frame has returned.")
        return matches[ordinal]

    # Variables

    def _fields(self, frame: FrameType) -> tuple[int, int]:
        """The addresses of the frame's first slot, and of its pointer to a namespace."""
        native, facts = self._native, self._native.facts
        data = (
            id(frame) if sys.version_info < (3, 11) else native.word(id(frame) + facts["frame_object_data"])
        )
        return data + facts["frame_variables"], data + facts["frame_locals"]

    def _cell(self, code: CodeType, name: str, address: int) -> Any:
        """The cell in a slot that has this content, if the variable lives in one."""
        if address and (name in code.co_cellvars or name in code.co_freevars):
            content = self._native.object_at(address)
            return content if type(content) is _Cell else None
        return None

    def variables(self, frame: FrameType, wanted: Collection[str] | None = None) -> dict[str, Any]:
        """As the user sees them. A frame that renders a template has the template's."""
        if templates.is_rendering(frame):
            return templates.variables(self.own_variables(frame), frame)
        return self.own_variables(frame, wanted)

    def own_variables(self, frame: FrameType, wanted: Collection[str] | None = None) -> dict[str, Any]:
        """A copy of the frame's local variables, or of some. Reading them leaves no trace in the frame."""
        native, code, names = self._native, frame.f_code, tuple[str, ...]()
        if _COPIES_LOCALS:
            (slots, pointer), names = self._fields(frame), _slot_names(code)
            namespace = native.object_at(native.word(pointer)) if native.word(pointer) else {}
        else:
            namespace = frame.f_locals
        # A function's namespace may hold old copies of its slots, from a call of `locals()`.
        stale = names if code.co_flags & _CO_OPTIMIZED else ()
        listed = list(namespace.keys()) if wanted is None else [it for it in wanted if it in namespace]
        found = {name: namespace[name] for name in listed if name not in stale}
        for index, name in enumerate(names):
            if (wanted is None or name in wanted) and (address := native.word(slots + 8 * index)):
                cell = self._cell(code, name, address)
                try:
                    found[name] = native.object_at(address) if cell is None else cell.cell_contents
                except ValueError:
                    continue
        return found

    def assign(self, frame: FrameType, name: str, value: object) -> None:
        """DELETED removes the name. A slot gets None instead, since its code may count on a value."""
        native, code = self._native, frame.f_code
        if templates.is_rendering(frame):
            own = self.own_variables(frame)
            if code.co_name == DJANGO_METHOD:
                own["context"].set_upward(name, None if value is DELETED else value)
                return
            if name not in templates.slots(own):
                raise NameError(f"This part of the template does not use {name}, so it cannot be set here.")
            name = templates.slots(own)[name]
        names = _slot_names(code) if code.co_flags & _CO_OPTIMIZED else ()
        if name in names and value is DELETED:
            value = None
        if not _COPIES_LOCALS:
            namespace = frame.f_locals
        elif name in names:
            slot = self._fields(frame)[0] + 8 * (len(names) - 1 - names[::-1].index(name))
            old = native.word(slot)
            if (cell := self._cell(code, name, old)) is not None:
                cell.cell_contents = value
            else:
                native.set_word(slot, native.reference(value))
                native.call("Py_DecRef", old)
            return
        else:
            pointer = self._fields(frame)[1]
            if not native.word(pointer):
                native.set_word(pointer, native.reference({}))
            namespace = native.object_at(native.word(pointer))
        if value is not DELETED:
            namespace[name] = value
        elif hasattr(namespace, "pop"):
            namespace.pop(name, None)

    # Exceptions

    def end_stop(self) -> None:
        for number in self._owners.pop(_thread.get_ident(), ()):
            del self._finished[number]

    def describe_exception(
        self, error: BaseException, traceback: TracebackType | None, current: FrameType | None
    ) -> Json:
        """`frames` are those that the exception has already left, innermost first."""
        live, left, details = set(chain(current)), [], _details(error, traceback, _MOST_CAUSES)
        while traceback:
            if (frame := traceback.tb_frame) not in live:
                number = next(self._numbers)
                self._finished[number] = frame
                self._owners.setdefault(_thread.get_ident(), []).append(number)
                code = frame.f_code
                left.append([number, code.co_name, code.co_filename, traceback.tb_lineno or 0])
            traceback = traceback.tb_next
        # The proxy knows an exception that began in C++ by the address of its message.
        arguments = [id(each) for each in vars(BaseException)["args"].__get__(error)[:_MOST_ARGUMENTS]]
        return {"frames": left[::-1], "details": details, "arguments": arguments}


def _details(error: BaseException, traceback: TracebackType | None, depth: int) -> Json:
    lines = []
    while traceback:
        code = traceback.tb_frame.f_code
        lines.append(f'  File "{code.co_filename}", line {traceback.tb_lineno}, in {code.co_name}\n')
        traceback = traceback.tb_next
    kind = type(error)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    inner = [_details(cause, cause.__traceback__, depth - 1)] if cause is not None and depth else []
    return {
        "message": _message(error),
        "typeName": kind.__qualname__,
        "fullTypeName": f"{kind.__module__}.{kind.__qualname__}",
        "stackTrace": "".join(lines),
        "innerException": inner,
    }
