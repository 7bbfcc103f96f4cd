"""Calls the proxy when a process starts or forks, and hooks what can stop a program without tracing."""

import atexit
import os
import sys
import threading
import warnings
from types import FrameType, TracebackType
from typing import Any

from . import children, pristine
from .agent import Agent
from .link import Link, call

_ON_TO_EXEC = ("_execute_child", "following_fork_exec")
_agent: Agent | None = None


def start(address: str, wait: bool) -> None:
    """With `wait` this returns only when the proxy has set its breakpoints."""
    global _agent
    if _agent is None:
        # This file and `children` set hooks in the real modules.
        names = ("agent", "frames", "link", "signals")
        pristine.shield({f"{__package__}.{name}" for name in names}, "")
        _agent = Agent()
        _install_hooks(_agent)
    if _agent.link and _agent.link.address != address and _answers(address):
        # The listener has not had the GIL since the last session ended.
        _agent.close()
    if _agent.link is None:
        _join(_agent, address, wait, None)


def _answers(address: str) -> bool:
    try:
        Link(address).close()
    except OSError:
        return False
    return True


def _join(agent: Agent, address: str, wait: bool, forked_in: FrameType | None) -> None:
    role = children.role(sys.orig_argv, forked_in)
    link, answer = call(address, {"event": "hello", "argv": sys.orig_argv, "role": role, "waits": wait})
    if link and "options" in answer:
        children.hide(link.address if answer["options"]["subProcess"] else None)
        agent.serve(link, answer["options"], wait)
        return
    if link:
        link.close()
    # A process that is not debugged may still start one that is, as a wrapper script does.
    children.hide(answer.get("passOn"))


def _install_hooks(agent: Agent) -> None:
    def addresses() -> tuple[str | None, str | None]:
        address = agent.link.address if agent.link else None
        return address if agent.options.get("subProcess") else None, address

    def after_fork() -> None:
        address, frame = addresses()[0], sys._getframe().f_back
        # `subprocess` forks this way for a `preexec_fn`, and goes straight on to an exec.
        follow = frame is not None and frame.f_code.co_name not in _ON_TO_EXEC and not agent.is_busy()
        agent.forked()
        if follow and address:
            _join(agent, address, True, frame)

    def before_fork() -> None:
        # From 3.12 `fork` warns of other threads. The agent's own is no reason to.
        if _QUIET_FORK in warnings.filters:  # type: ignore[comparison-overlap]
            warnings.filters.remove(_QUIET_FORK)  # type: ignore[attr-defined]
        if agent.link and sys.version_info >= (3, 12) and len(os.listdir("/proc/self/task")) == 2:
            warnings.filters.insert(0, _QUIET_FORK)  # type: ignore[attr-defined]

    def breakpoint_hook(*arguments: Any, **options: Any) -> Any:
        if agent.link is None or os.environ.get("PYTHONBREAKPOINT"):
            return next_breakpoint_hook(*arguments, **options)
        return agent.stop(sys._getframe(1), {"reason": "breakpoint"})

    def except_hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if sys._getframe().f_back is None or sys.excepthook is not except_hook:
            agent.uncaught(error)
        next_except_hook(kind, error, traceback)

    def thread_except_hook(arguments: Any) -> None:
        agent.uncaught(arguments.exc_value)
        next_thread_except_hook(arguments)

    def close_range(low: int, high: int) -> None:
        fd = agent.link.socket.fileno() if agent.link else -1
        for span in [(low, fd), (fd + 1, high)] if low <= fd < high else [(low, high)]:
            next_close_range(*span)

    next_close_range, os.closerange = os.closerange, close_range
    next_breakpoint_hook, sys.breakpointhook = sys.breakpointhook, breakpoint_hook
    next_except_hook, sys.excepthook = sys.excepthook, except_hook
    next_thread_except_hook, threading.excepthook = threading.excepthook, thread_except_hook

    @atexit.register
    def at_exit() -> None:
        # The program has replaced the hook. pytest sets `last_value` for errors that it has handled.
        if sys.excepthook is not except_hook and "pytest" not in sys.modules:
            agent.uncaught(getattr(sys, "last_value", None))
        agent.close()

    os.register_at_fork(before=before_fork, after_in_child=after_fork)
    children.follow(addresses, lambda: agent.options["hold"])


class _ForkWarning:
    """Stands in for a compiled pattern in a warnings filter."""

    @staticmethod
    def match(text: str) -> bool:
        return "is multi-threaded, use of fork" in text


_QUIET_FORK = ("ignore", _ForkWarning(), DeprecationWarning, None, 0)
