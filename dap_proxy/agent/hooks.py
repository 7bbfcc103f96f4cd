"""The stops that need no tracing: `breakpoint()`, `pdb.set_trace()` and uncaught exceptions."""

from __future__ import annotations

import atexit
import posix
import sys

from . import frames
from .native import DO_NOTHING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .agent import Agent
    from .native import Plan

# The oldest frame of a program or a thread that is still running.
_ROOTS = ("<module>", "_run_module_as_main", "_bootstrap")


def _is_empty(stream: Any) -> bool:
    try:
        return posix.fstat(stream.fileno()).st_rdev == posix.stat("/dev/null").st_rdev
    except (AttributeError, OSError, ValueError):
        return False


class Hooks:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.stops_on_uncaught = False
        self._last_uncaught = 0
        native = agent.native
        native.redirect(sys.__breakpointhook__, self._on_breakpoint)
        native.redirect(sys.audit, self._on_audit)
        native.redirect(sys.__excepthook__, self._on_exception)
        native.redirect(sys.modules["_thread"]._excepthook, self._on_thread_exception)
        atexit.register(native.guarded(self._at_exit))

    def _on_breakpoint(self, *_: Any) -> Plan | None:
        if sys.modules["posix"].environ.get(b"PYTHONBREAKPOINT") or self._agent.is_busy():
            return None
        self._agent.stop(frames.caller(), {"reason": "breakpoint"})
        return DO_NOTHING

    def _on_audit(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> None:
        """A pdb that reads its commands from /dev/null would end the program. The editor stops instead."""
        if arguments != ("pdb.Pdb",) or not (constructor := frames.caller()):
            return
        pdb = self._agent.frames.variables(constructor, ["self"])["self"]
        if _is_empty(pdb.stdin) and _is_empty(sys.stdin):
            pdb.set_trace = self._agent.native.guarded(self._set_trace)

    def _set_trace(self, frame: FrameType | None = None, **_: Any) -> None:
        """A library such as torch.distributed may call this for the user."""
        callers = list(frames.chain(frame or frames.caller()))
        self._agent.stop(next(filter(self._agent.is_users, callers), callers[0]), {"reason": "breakpoint"})

    def _on_exception(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> None:
        """The program's own hook may call this one. So may any code that only wants a traceback printed."""
        oldest = [frame.f_code.co_name for frame in frames.chain(frames.caller())][-1:]
        if not oldest or oldest[0] not in _ROOTS:
            self._uncaught(arguments[1])
            self._last_uncaught = id(arguments[1])

    def _on_thread_exception(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> None:
        self._uncaught(arguments[0].exc_value)

    def _at_exit(self) -> None:
        """The program may have replaced the hook. `last_value` may also be an error that was handled."""
        self._agent.engine.returned = None, {}
        error: Any = getattr(sys, "last_value", None)
        traceback = getattr(error, "__traceback__", None)
        if traceback and id(error) != self._last_uncaught:
            frame = traceback.tb_frame
            is_main = frame.f_globals.get("__name__") in ("__main__", "runpy") and frame.f_back is None
            if is_main and frame.f_code.co_name in _ROOTS and sys.excepthook is not sys.__excepthook__:
                self._uncaught(error)

    def _uncaught(self, error: Any) -> None:
        is_ending = isinstance(error, SystemExit | KeyboardInterrupt)
        if self.stops_on_uncaught and not is_ending and getattr(error, "__traceback__", None):
            self._agent.stop(None, {"reason": "exception", "mode": "unhandled"}, error)
