"""Imports the agent and debugpy so that neither they nor the program see the other's modules.

This file comes first, so it imports only what no file of the program can stand in for.
"""

import _frozen_importlib
import _frozen_importlib_external
import _thread
import os
import sys

_SETTINGS = {
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",
    "PYDEVD_USE_FRAME_EVAL": "NO",
    "PYDEVD_APPLY_PATCHING_TO_HIDE_PYDEVD_THREADS": "false",
    "PYDEVD_WARN_SLOW_RESOLVE_TIMEOUT": "1e9",
}
if sys.version_info >= (3, 12):
    # `monitoring` mends pydevd's use of sys.monitoring, which it cannot do to the compiled copy.
    _SETTINGS["PYDEVD_USE_CYTHON"] = "NO"
_LIBRARY = os.path.dirname(os.__file__)


def _programs_own_names() -> set[str]:
    """The names of standard modules that the program's folders override."""
    script = os.path.realpath(sys.argv[0]) if getattr(sys, "argv", None) else "."
    names = set()
    for folder in {script if os.path.isdir(script) else os.path.dirname(script), *sys.path}:
        if not folder.startswith(_LIBRARY) and "-packages" not in folder:
            try:
                entries = set(os.listdir(folder or "."))
            except OSError:
                continue
            names |= {
                name
                for name in sys.stdlib_module_names
                if f"{name}.py" in entries
                or (name in entries and os.path.exists(os.path.join(folder, name, "__init__.py")))
            }
    return names - set(sys.builtin_module_names)


class StandardModules:
    """In this context, this thread gets the standard module where the program has one of the same name."""

    def __enter__(self) -> None:
        self._ident = _thread.get_ident()
        self._path = [_LIBRARY, *(entry for entry in sys.path if entry.endswith("lib-dynload"))]
        self._overridden = _programs_own_names()
        self._before = {name: sys.modules[name] for name in self._contested()}
        for name, module in self._before.items():
            if not (getattr(module, "__file__", None) or _LIBRARY).startswith(_LIBRARY):
                del sys.modules[name]
        # Cached bytecode saves every later start the compiling.
        self._setting, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        sys.meta_path = [self, *sys.meta_path]  # type: ignore[list-item]

    def __exit__(self, *_: object) -> None:
        sys.meta_path = [other for other in sys.meta_path if other is not self]  # type: ignore[comparison-overlap]
        sys.dont_write_bytecode = self._setting
        for name in self._contested():
            del sys.modules[name]
        sys.modules.update(self._before)

    def _contested(self) -> list[str]:
        return [name for name in sys.modules.copy() if name.partition(".")[0] in self._overridden]

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if _thread.get_ident() != self._ident or name not in self._overridden:
            return None
        if _frozen_importlib.FrozenImporter.find_spec(name):
            return None
        return _frozen_importlib_external.PathFinder.find_spec(name, self._path)


class apart_from_program(StandardModules):
    """Also makes debugpy importable from its folder, and undoes what importing it changes."""

    def __init__(self, debugpy_folder: str) -> None:
        self._folder = debugpy_folder

    def __enter__(self) -> None:
        super().__enter__()
        self._environment = {name: os.environ.get(name) for name in _SETTINGS}
        self._hook = sys.breakpointhook
        os.environ.update(_SETTINGS)

    def __exit__(self, *_: object) -> None:
        sys.breakpointhook = self._hook
        for name, value in self._environment.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        super().__exit__()

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name == "debugpy":
            return _frozen_importlib_external.PathFinder.find_spec(name, [os.path.dirname(self._folder)])
        return super().find_spec(name, path, target)
