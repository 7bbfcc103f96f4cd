"""`sys.settrace` for every thread of CPython 3.10 and 3.11, on only while something needs it."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from . import states
from .depth import thread_state
from .link import Json

Tracer = Callable[[FrameType, str, Any], Any]

# In a frame object.
_FRAME_TRACER = 72 if sys.version_info < (3, 11) else 32
_PAGE, _READ_AND_EXECUTE = 4096, 5


def _lasting_trampoline() -> int:
    """A C trace function that outlasts an error.

    CPython's own ends the thread's tracing for good when a signal handler or the recursion limit raises in a
    tracer. The one that it has for profilers does not. This picks the frame's tracer, and jumps to that one.
    """
    profiler = (ctypes.c_size_t * 3).from_address(thread_state() + states.PROFILER)
    kept, (function, _, argument) = sys.getprofile(), profiler
    sys.setprofile(lambda *_: None)
    trampoline = profiler[0]
    states.api("PyEval_SetProfile", 2)(function, argument)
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
        self._watch: weakref.ref[Any] | None = None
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
        plan: dict[int, tuple[int, object]] = {}
        for state in states.read():
            is_ours = self._is_ours(state)
            if state.function and not is_ours:
                if stepping and state.address == thread_state():
                    self._borrowed[state.address] = state.function, sys.gettrace()
                    plan[state.address] = self._ours(state.ident, True)
            elif state.address in self._borrowed and not stepping:
                self._ours(state.ident, False)
                plan[state.address] = self._borrowed[state.address]
            elif on != is_ours and state.ident != skip:
                plan[state.address] = self._ours(state.ident, on)
        self._install(plan)
        if not stepping:
            self._borrowed.clear()

    @staticmethod
    def _install(plan: dict[int, tuple[int, object]]) -> None:
        states.set_tracers(
            {at: (function, 0 if it is None else id(it)) for at, (function, it) in plan.items()}
        )

    def _is_ours(self, state: states.State) -> bool:
        copy = self._watch and self._watch()
        return state.argument == id(self._gate) or (copy is not None and state.argument == id(copy))

    def is_displaced(self) -> bool:
        """Whether the main thread has a trace function of the program's own."""
        main = (each for each in states.read() if each.ident == threading.main_thread().ident)
        return any(it.address in self._borrowed or (it.function and not self._is_ours(it)) for it in main)

    def _ours(self, ident: int, on: bool) -> tuple[int, object]:
        """The trace function and its argument for a thread."""
        gate: Any = self._gate
        if ident == threading.main_thread().ident:
            # Only the thread state holds this copy, so its end tells that another has taken its place.
            kept = self._watch and self._watch()
            gate = kept or FunctionType(gate.__code__, gate.__globals__, closure=gate.__closure__)
            self._watch = weakref.ref(gate, lambda _: self._on_displaced()) if on else None
        return (self._trampoline, gate) if on else (0, None)

    def _start_thread(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._install({thread_state(): self._ours(threading.get_ident(), self._on)})
        return self._gate(frame, event, argument)

    def for_new_threads(self) -> Json:
        """What to write into a thread state that native code has just made, to have it traced."""
        return {
            "words": [[states.FUNCTION, self._trampoline], [states.OBJECT, id(self._gate)]],
            "cframe": states.CFRAME,
            "useTracing": 1 if sys.version_info < (3, 11) else 255,
        }
