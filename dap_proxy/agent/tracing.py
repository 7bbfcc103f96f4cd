"""`sys.settrace` for every thread of CPython 3.10 and 3.11, on only while something needs it."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import Any

from .link import Json

Tracer = Callable[[FrameType, str, Any], Any]

# In a PyThreadState.
_CFRAME = 48 if sys.version_info < (3, 11) else 56
_PROFILER, _FUNCTION, _OBJECT = _CFRAME + 8, _CFRAME + 16, _CFRAME + 32
_THREAD_ID = 176 if sys.version_info < (3, 11) else 152
# In a frame object.
_FRAME_TRACER = 72 if sys.version_info < (3, 11) else 32
_PAGE, _READ_AND_EXECUTE = 4096, 5


def _api(name: str, *arguments: int | None) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
    return int(signature((name, ctypes.pythonapi))(*arguments) or 0)


def _word(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _object(address: int) -> object:
    return ctypes.py_object.from_address(address).value if _word(address) else None


def _thread_states() -> Iterator[int]:
    state = _api("PyInterpreterState_ThreadHead", _api("PyInterpreterState_Main"))
    while state:
        yield state
        state = _api("PyThreadState_Next", state)


def _lasting_trampoline() -> int:
    """A C trace function that outlasts an error.

    CPython's own ends the thread's tracing for good when a signal handler or the recursion limit raises in a
    tracer. The one that it has for profilers does not. This picks the frame's tracer, and jumps to that one.
    """
    profiler = (ctypes.c_size_t * 3).from_address(_api("PyThreadState_Get") + _PROFILER)
    kept, (function, _, argument) = sys.getprofile(), profiler
    sys.setprofile(lambda *_: None)
    trampoline = profiler[0]
    _api("PyEval_SetProfile", function, argument)
    del kept
    code = bytes.fromhex(
        "85d2 740c"  # If the event is no call,
        f"488b7e{_FRAME_TRACER:02x}"  # take the frame's tracer,
        "4885ff 7503 31c0 c3"  # and return 0 if there is none.
        "ff25 00000000"  # Jump to the address that follows.
    ) + trampoline.to_bytes(8, "little")
    libc = ctypes.CDLL(None)
    libc.valloc.restype = ctypes.c_void_p
    page = ctypes.c_void_p(libc.valloc(_PAGE))
    ctypes.memmove(page, code, len(code))
    if libc.mprotect(page, _PAGE, _READ_AND_EXECUTE):
        raise PermissionError("The system forbids generated code in this program, which tracing needs.")
    return page.value or 0


class Tracing:
    """Most calls are to code with no breakpoint, and are turned away before debugpy sees them.

    A tracer has to set its frame's `f_trace` itself.
    """

    def __init__(
        self, tracer: Tracer, has_breakpoints: Callable[[str], bool], on_displaced: Callable[[], None]
    ) -> None:
        self._on = False
        self._on_displaced = on_displaced
        self._watch: object = None
        # By thread state, the program's own trace function and its argument, while a step has their place.
        self._borrowed: dict[int, tuple[int, object]] = {}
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
        self._trampoline = _lasting_trampoline()

    def breakpoints_changed(self, function_names: set[str]) -> None:
        self._names |= function_names
        self._names &= function_names
        for files in self._files:
            files.clear()

    def see_all(self, wanted: bool) -> None:
        self._see_all[:] = [True] * wanted

    def switch(self, on: bool, stepping: bool, skip: int) -> None:
        """A trace function of the program's own gives way only for the length of a step."""
        if not on and not self._on:
            return
        self._on = on
        if threading.gettrace() in (None, self._start_thread):
            threading.settrace(self._start_thread if on else None)
        interval = sys.getswitchinterval()
        # No thread may end while the list is walked.
        sys.setswitchinterval(60)
        try:
            for state in _thread_states():
                if _word(state + _THREAD_ID) != skip:
                    self._switch_state(state, on, stepping)
        finally:
            sys.setswitchinterval(interval)
        if not stepping:
            self._borrowed.clear()

    def _switch_state(self, state: int, on: bool, stepping: bool) -> None:
        function, is_ours = _word(state + _FUNCTION), self._is_ours(state)
        if function and not is_ours:
            if stepping:
                self._borrowed[state] = function, _object(state + _OBJECT)
                self._trace_state(state, True)
        elif state in self._borrowed and not stepping:
            function, argument = self._borrowed[state]
            self._trace_state(state, False)
            _api("_PyEval_SetTrace", state, function, 0 if argument is None else id(argument))
        elif on != is_ours:
            self._trace_state(state, on)

    def _is_ours(self, state: int) -> bool:
        tracer = _object(state + _OBJECT)
        return type(tracer) is FunctionType and tracer.__code__ is self._gate.__code__

    def is_displaced(self) -> bool:
        """Whether the main thread has a trace function of the program's own."""
        main = next((each for each in _thread_states() if self._is_main(each)), 0)
        return main in self._borrowed or bool(main and _word(main + _FUNCTION) and not self._is_ours(main))

    @staticmethod
    def _is_main(state: int) -> bool:
        return _word(state + _THREAD_ID) == threading.main_thread().ident

    def _trace_state(self, state: int, on: bool) -> None:
        gate: Any = self._gate
        if self._is_main(state):
            # Only the thread state holds this copy, so its end tells that another has taken its place.
            gate = FunctionType(gate.__code__, gate.__globals__, closure=gate.__closure__)
            self._watch = weakref.ref(gate, lambda _: self._on_displaced()) if on else None
        _api("_PyEval_SetTrace", state, *((self._trampoline, id(gate)) if on else (0, 0)))

    def _start_thread(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._trace_state(_api("PyThreadState_Get"), self._on)
        return self._gate(frame, event, argument)

    def for_new_threads(self) -> Json:
        """What to write into a thread state that native code has just made, to have it traced."""
        return {
            "words": [[_FUNCTION, self._trampoline], [_OBJECT, id(self._gate)]],
            "cframe": _CFRAME,
            "useTracing": 1 if sys.version_info < (3, 11) else 255,
        }
