"""For a program that imports a debugpy of its own: `debugpy.breakpoint()` stops in this session."""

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


def _forwarder(captured: object) -> Callable[..., Any]:
    """Its code takes the place of that of debugpy's function, and so needs one free variable too."""

    def breakpoint(*arguments: Any, _dap_proxy_hook: Any, **keywords: Any) -> Any:
        stop, original = _dap_proxy_hook
        return None if captured and stop() else original(*arguments, **keywords)

    return breakpoint


class DebugpyApi:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._import_lock: object = None
        # The import system asks this before it searches for a module, so nothing runs between imports.
        agent.native.redirect(_imp.is_builtin, self._on_search)

    def _on_search(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> None:
        """A module's lock goes when its import has ended."""
        if arguments == ("debugpy",):
            importing = sys.modules["_frozen_importlib"]
            lock, guarded = importing._module_locks["debugpy"](), self._agent.native.guarded
            self._import_lock = importing._weakref.ref(lock, guarded(self.take_over))

    def take_over(self, *_: object) -> None:
        """The function stays the same object, for those who have imported it by name."""
        function: Any = getattr(sys.modules.get("debugpy.public_api"), "breakpoint", None)
        if len(getattr(function, "__closure__", None) or ()) == 1 and not function.__kwdefaults__:
            original = type(function)(function.__code__, function.__globals__, closure=function.__closure__)
            function.__kwdefaults__ = {_HOOK: (self._agent.native.guarded(self._stop), original)}
            function.__code__ = _forwarder(None).__code__

    def keep_out_of_children(self) -> None:
        """For a session that is debugpy's client. A child would wait for a second one, under its tracer."""
        patches, shared = sys.modules.get("_pydev_bundle.pydev_monkey"), self._agent.native.shared
        if follows := getattr(patches, "_get_apply_arg_patching", None):
            vars(patches)["_get_apply_arg_patching"] = lambda: not shared[words.ACTIVE] and follows()

    def _stop(self) -> bool:
        """Once debugpy serves a client, the built-in `breakpoint()` comes here too, through its code."""
        if not self._agent.native.shared[words.ACTIVE]:
            return False
        callers = frames.chain(frames.caller())
        caller = next((it for it in callers if "/debugpy/_vendored/" not in it.f_code.co_filename), None)
        self._agent.stop(caller, {"reason": "breakpoint"})
        return True
