"""debugpy's presentation and evaluation of values. Only this file touches its engine, pydevd."""

from __future__ import annotations

import _thread
import sys
from types import ModuleType, SimpleNamespace

from . import loader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .connection import Json

_PLUGINS = ("pydevd_plugin_numpy_types", "pydevd_plugin_pandas_types", "pydevd_plugins_django_form_str")


class _Nothing:
    """Stands for the parts of pydevd that serve its own threads, socket and log."""

    def __getattr__(self, name: str) -> _Nothing:
        return self

    def __getitem__(self, key: object) -> _Nothing:
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> _Nothing:
        return self


class _SysWithoutSettrace:
    """pydevd tries a trace function out and puts `sys.gettrace()` back, which loses one written in C."""

    settrace = _Nothing()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys, name)


class _EvaluationThread:
    """pydevd evaluates a top-level `await` in a new event loop, on a thread of this class."""

    def __init__(self, debugger: object) -> None:
        self._done = _thread.allocate_lock()

    def _on_run(self) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        try:
            self._on_run()
        finally:
            self._done.release()

    def start(self) -> None:
        # The new thread must not be the first to import `threading`.
        loader.real_import("asyncio")
        self._done.acquire()
        _thread.start_new_thread(self._run, ())

    def join(self) -> None:
        self._done.acquire()


def _stand_ins() -> dict[str, Any]:
    threading = SimpleNamespace(Lock=_thread.allocate_lock, RLock=_thread.RLock, local=_thread._local)
    unused = ("pydevd_thread_lifecycle", "pydevd_timeout", "pydevd_frame_utils")
    return {
        "_pydev_bundle._pydev_saved_modules": SimpleNamespace(thread=_thread, threading=threading),
        "_pydev_bundle.pydev_imports": SimpleNamespace(Exec=exec, execfile=None, quote=None),
        "_pydev_bundle.pydev_log": _Nothing(),
        "_pydevd_bundle.pydevd_constants:sys": _SysWithoutSettrace(),
        "_pydevd_bundle.pydevd_daemon_thread": SimpleNamespace(PyDBDaemonThread=_EvaluationThread),
        # Each of these would import much into the program, for something that showing values does not need.
        **dict.fromkeys(("importlib", "importlib.util", "urllib", "urllib.parse"), _Nothing()),
        "pydevconsole": SimpleNamespace(IPYTHON=False),
        "pkgutil": SimpleNamespace(extend_path=lambda path, name: path),
        "platform": SimpleNamespace(
            python_implementation=lambda: "CPython", architecture=lambda: ("64bit", "")
        ),
        "typing": _Nothing(),
        **{f"_pydevd_bundle.{name}": _Nothing() for name in unused},
    }


class Presenter:
    def __init__(self, bundle: dict[str, Any], options: Callable[[], Json]) -> None:
        """`options` gives those of the session that is attached."""
        self._options = options
        loader.add_packages(bundle, _stand_ins())
        constants = loader.load("_pydevd_bundle.pydevd_constants")
        # The lengths of texts are limited where they are made.
        constants.MAXIMUM_VARIABLE_REPRESENTATION_SIZE = 2**32
        self.return_values_name: str = constants.RETURN_VALUES_DICT
        self._utils = loader.load("_pydevd_bundle.pydevd_utils")
        self._utils.Timer = _Nothing
        extensions = loader.load("_pydevd_bundle.pydevd_extension_utils").EXTENSION_MANAGER_INSTANCE
        extensions.loaded_extensions = [
            loader.load(f"pydevd_plugins.extensions.types.{it}") for it in _PLUGINS
        ]
        self._variables = loader.load("_pydevd_bundle.pydevd_suspended_frames")
        self._vars = loader.load("_pydevd_bundle.pydevd_vars")
        self._types = loader.load("_pydevd_bundle.pydevd_xml")._TYPE_RESOLVE_HANDLER
        groups = SimpleNamespace(get_presentation=self._presentation)
        self._debugger = SimpleNamespace(variable_presentation=groups)
        self._ctypes: ModuleType | None = None

    def _presentation(self, group: str) -> str:
        """`group` is such as "special variables"."""
        chosen = self._options()["variablePresentation"]
        chosen = {"protected": "inline"} if chosen is None else chosen
        return str(chosen.get(group.partition(" ")[0]) or chosen.get("all", "group"))

    def variable(self, name: str, value: object, path: str | None) -> Any:
        if self._ctypes is not sys.modules.get("ctypes"):
            # pydevd lists the types that it knows once, and could not import this module then.
            self._ctypes = sys.modules.get("ctypes")
            self._types._initialized = False
        return self._variables._ObjectVariable(
            self._debugger, name, value, lambda _: None, evaluate_name=path
        )

    def forget(self) -> None:
        """A class that pydevd kept would keep its module's globals from being finalized at the exit."""
        self._types._type_to_resolver_cache.clear()
        self._types._type_to_str_provider_cache.clear()

    def scope(self, frame: Any, name: str) -> list[Any]:
        variable = self._variables._FrameVariable(self._debugger, frame, lambda _: None)
        return list(variable.get_children_variables(scope=self._utils.ScopeRequest(0, name)))

    def is_group(self, value: object) -> bool:
        """Such as "special variables"."""
        return type(value) is self._utils.DAPGrouper

    def evaluate(self, frame: Any, text: str, statements: bool) -> object:
        # Unwrapped, since the wrapper starts a thread to warn of slow evaluations.
        result = self._vars.evaluate_expression.__wrapped__(self._debugger, frame, text, statements)
        if type(result) is self._vars.ExceptionOnEvaluate:
            # The frames of its traceback refer to this record in turn.
            result.tb = None
            raise vars(result).pop("result")
        return result

    def complete(self, frame: Any, text: str) -> tuple[list[str], str]:
        """The names that may follow, and the part of one that is already typed."""
        completer = loader.load("_pydev_bundle._pydev_completer")
        owner, typed = completer.extract_token_and_qualifier(text, 0, len(text))
        found = completer.generate_completions(frame, owner and owner + ".")
        return [name for name, *_ in found if name.lower().startswith(typed.lower())], typed
