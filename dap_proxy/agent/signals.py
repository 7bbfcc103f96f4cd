"""Keeps the program's signal handlers, and what they raise, out of the agent's own code."""

import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .depth import thread_state

Handler = Callable[[int, FrameType | None], Any]

_NUMBERS = sorted(_signal.valid_signals())
_sigaction = ctypes.PyDLL(None).sigaction
_Action = ctypes.c_char * 256


def _handlers() -> dict[int, Handler]:
    found = zip(_NUMBERS, map(_signal.getsignal, _NUMBERS), strict=True)
    return {number: handler for number, handler in found if callable(handler)}


def _swap(number: int, handler: Handler) -> None:
    """Changes Python's handler and not the process's, which native code may have replaced."""
    action = _Action()
    _sigaction(number, None, action)
    _signal.signal(number, handler)
    _sigaction(number, action, None)


def _traced(handler: Handler, number: int, frame: FrameType | None) -> None:
    if sys.version_info[:2] == (3, 11):
        # Its `call_tracing` leaves a flag unset, which these two work out anew.
        state = ctypes.c_void_p(thread_state())
        ctypes.pythonapi.PyThreadState_EnterTracing(state)
        ctypes.pythonapi.PyThreadState_LeaveTracing(state)
    handler(number, frame)


def is_from_handler(error: BaseException) -> bool:
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in _handlers().values()}
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_code not in codes:
        traceback = traceback.tb_next
    return traceback is not None


class _StandIn:
    def __init__(self, handler: Handler, arrivals: dict[int, Handler]) -> None:
        self.handler = handler
        self.arrivals: dict[int, Handler] | None = arrivals
        self._pid = os.getpid()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # An evaluation may have kept this object, or forked.
        if self.arrivals is None or os.getpid() != self._pid:
            self.handler(number, frame)
        else:
            self.arrivals[number] = self.handler

    def __repr__(self) -> str:
        return repr(self.handler)


class Deferral:
    """While the main thread is stopped its handlers wait, as in a native call. They run at the end."""

    def __init__(self, frame: FrameType | None) -> None:
        self._frame = frame
        self._stand_ins: dict[int, _StandIn] = {}
        self._arrivals: dict[int, Handler] = {}
        self._errors: list[BaseException] = []

    def __enter__(self) -> None:
        # Python refuses on any thread but the one that runs handlers.
        with contextlib.suppress(ValueError):
            self._insist(self._stand_in)

    def __exit__(self, *_: object) -> None:
        self._insist(self._stand_down)
        if self._errors:
            raise self._errors[0]

    def _insist(self, work: Callable[[], None]) -> None:
        """A handler that is in force meanwhile may break the work off. Its error is the program's."""
        while True:
            try:
                return work()
            except BaseException as error:
                if not isinstance(error, KeyboardInterrupt) and not is_from_handler(error):
                    raise
                self._errors.append(error)

    def _stand_in(self) -> None:
        for number, handler in _handlers().items():
            if handler is not self._stand_ins.get(number):
                self._stand_ins[number] = _StandIn(handler, self._arrivals)
                _swap(number, self._stand_ins[number])

    def _stand_down(self) -> None:
        for number, stand_in in self._stand_ins.items():
            if _signal.getsignal(number) is stand_in:
                _swap(number, stand_in.handler)
            stand_in.arrivals = None
        while self._arrivals:
            number = min(self._arrivals)
            sys.call_tracing(_traced, (self._arrivals.pop(number), number, self._frame))
