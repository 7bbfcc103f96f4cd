"""For a program that imports a debugpy of its own: its `breakpoint()` stops here, and it keeps to itself."""

from __future__ import annotations

import _imp
import sys

from . import frames, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .agent import Agent

_HOOK = "_dap_proxy_hook"
_DONE, _FAILED = 0, -1


def _forwarder(captured: object) -> Callable[..., Any]:
    """Its code takes the place of that of debugpy's function, and so needs one free variable too."""

    def breakpoint(*arguments: Any, _dap_proxy_hook: Any, **keywords: Any) -> Any:
        stop, original = _dap_proxy_hook
        return None if captured and stop() else original(*arguments, **keywords)

    return breakpoint


class DebugpyApi:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        # Whether the session is that debugpy's client, and so has no use for its tracer.
        self._is_client = False
        self._changes = {"debugpy": self._take_breakpoint, "pydevd_tracing": self._tame_tracer}
        self._import_locks: list[object] = []
        # The import system asks this before it searches for a module, so nothing runs between imports.
        agent.native.redirect(_imp.is_builtin, self._on_search)

    def join(self, is_client: bool) -> None:
        self._is_client = is_client
        self._take_breakpoint()
        self._tame_tracer()
        # Each child would wait for a client of its own, under debugpy's tracer.
        self._replace("_pydev_bundle.pydev_monkey", "_get_apply_arg_patching", False, None)

    def _on_search(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> None:
        """A module's lock goes when its import has ended."""
        if change := self._changes.get(arguments[0]):
            importing = sys.modules["_frozen_importlib"]
            lock, callback = importing._module_locks[arguments[0]](), self._agent.native.guarded(change)
            self._import_locks.append(importing._weakref.ref(lock, callback))

    def _replace(self, module: str, name: str, for_client: object, otherwise: object) -> None:
        """While a session is attached, the function gives one of the two results, unless that is None."""
        function, shared = getattr(sys.modules.get(module), name, None), self._agent.native.shared

        def replacement(*arguments: Any, **keywords: Any) -> Any:
            result = (for_client if self._is_client else otherwise) if shared[words.ACTIVE] else None
            return function(*arguments, **keywords) if function and result is None else result

        if function and getattr(function, "__code__", None) is not replacement.__code__:
            setattr(sys.modules[module], name, replacement)

    def _tame_tracer(self, *_: object) -> None:
        """It would overwrite the agent's trace function. After a failure debugpy uses `sys.settrace`."""
        self._replace("pydevd_tracing", "set_trace_to_threads", _DONE, _FAILED)

    def _take_breakpoint(self, *_: object) -> None:
        """The function stays the same object, for those who have imported it by name."""
        function: Any = getattr(sys.modules.get("debugpy.public_api"), "breakpoint", None)
        if len(getattr(function, "__closure__", None) or ()) == 1 and not function.__kwdefaults__:
            original = type(function)(function.__code__, function.__globals__, closure=function.__closure__)
            function.__kwdefaults__ = {_HOOK: (self._agent.native.guarded(self._stop), original)}
            function.__code__ = _forwarder(None).__code__

    def _stop(self) -> bool:
        """Once debugpy serves a client, the built-in `breakpoint()` comes here too, through its code."""
        if not self._agent.native.shared[words.ACTIVE]:
            return False
        callers = frames.chain(frames.caller())
        caller = next((it for it in callers if "/debugpy/_vendored/" not in it.f_code.co_filename), None)
        self._agent.stop(caller, {"reason": "breakpoint"})
        return True
