"""`sys.settrace` for every thread of CPython 3.10 and 3.11, on only while something needs it."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .link import Json

Tracer = Callable[[FrameType, str, Any], Any]

# In a PyThreadState.
_CFRAME = 48 if sys.version_info < (3, 11) else 56
_FUNCTION, _OBJECT = _CFRAME + 16, _CFRAME + 32
_THREAD_ID = 176 if sys.version_info < (3, 11) else 152


def _api(name: str, *arguments: int | None) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
    return int(signature((name, ctypes.pythonapi))(*arguments) or 0)


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _thread_states() -> Iterator[int]:
    state = _api("PyInterpreterState_ThreadHead", _api("PyInterpreterState_Main"))
    while state:
        yield state
        state = _api("PyThreadState_Next", state)


class Tracing:
    """Most calls are to code with no breakpoint, and are turned away before debugpy sees them."""

    def __init__(self, tracer: Tracer, has_breakpoints: Callable[[str], bool]) -> None:
        self._on = False
        # The gate runs at every call, and reads these fastest as closure variables.
        names: set[str] = set()
        dull: set[str] = set()
        lively: set[str] = set()
        see_all: list[bool] = []

        def gate(frame: FrameType, event: str, argument: Any) -> Any:
            code = frame.f_code
            if code.co_filename in dull and not see_all and code.co_name not in names:
                return None
            if code.co_filename not in lively and code.co_filename not in dull:
                (lively if has_breakpoints(code.co_filename) else dull).add(code.co_filename)
                return gate(frame, event, argument)
            return tracer(frame, event, argument)

        self._gate, self._names, self._files, self._see_all = gate, names, (dull, lively), see_all
        # The proxy writes this object's address into new thread states, which cannot take a reference.
        ctypes.c_ssize_t.from_address(id(gate)).value += 1 << 48
        previous = sys.gettrace()
        sys.settrace(lambda *_: None)
        self._trampoline = _word(_api("PyThreadState_Get") + _FUNCTION)
        sys.settrace(previous)

    def breakpoints_changed(self, function_names: set[str]) -> None:
        self._names |= function_names
        self._names &= function_names
        for files in self._files:
            files.clear()

    def see_all(self, wanted: bool) -> None:
        self._see_all[:] = [True] * wanted

    def switch(self, on: bool, skip: int) -> None:
        """Leaves a trace function of the program's own alone when switching off."""
        if not on and not self._on:
            return
        self._on = on
        if on or threading.gettrace() is self._gate:
            threading.settrace(self._gate if on else None)
        interval = sys.getswitchinterval()
        # No thread may end while the list is walked.
        sys.setswitchinterval(60)
        try:
            for state in _thread_states():
                if on != (_word(state + _OBJECT) == id(self._gate)) and _word(state + _THREAD_ID) != skip:
                    _api("_PyEval_SetTrace", state, *((self._trampoline, id(self._gate)) if on else (0, 0)))
        finally:
            sys.setswitchinterval(interval)

    def survive_error(self, frame: FrameType) -> None:
        """When a trace function raises, Python ends the thread's tracing, then drops the frame's tracer."""
        gate = self._gate

        class Revival:
            def __del__(self) -> None:
                sys.settrace(gate)
                frame.f_trace = gate

        frame.f_trace = Revival()  # type: ignore[assignment]

    def for_new_threads(self) -> Json:
        """What to write into a thread state that native code has just made, to have it traced."""
        return {
            "words": [[_FUNCTION, self._trampoline], [_OBJECT, id(self._gate)]],
            "cframe": _CFRAME,
            "useTracing": 1 if sys.version_info < (3, 11) else 255,
        }
