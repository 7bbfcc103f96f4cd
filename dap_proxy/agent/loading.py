"""Imports debugpy so that neither it nor the program sees the other's modules."""

import _thread
import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator

_SETTINGS = {
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",
    "PYDEVD_USE_FRAME_EVAL": "NO",
    "PYDEVD_APPLY_PATCHING_TO_HIDE_PYDEVD_THREADS": "false",
    "PYDEVD_WARN_SLOW_RESOLVE_TIMEOUT": "1e9",
}


class _StandardFirst:
    """Finds the standard library's modules there, even when the program's folder has one of the same name."""

    def __init__(self, ident: int) -> None:
        self._ident = ident
        library = os.path.dirname(os.__file__)
        self._path = [library, *(entry for entry in sys.path if entry.endswith("lib-dynload"))]

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if _thread.get_ident() != self._ident or name not in sys.stdlib_module_names:
            return None
        if name in sys.builtin_module_names or importlib.machinery.FrozenImporter.find_spec(name):
            return None
        return importlib.machinery.PathFinder.find_spec(name, self._path)


def _programs_own_names() -> set[str]:
    """The names of standard modules that the program's folders override."""
    script = os.path.dirname(os.path.realpath(sys.argv[0])) if getattr(sys, "argv", None) else "."
    names = set()
    for folder in {script, *sys.path}:
        if not folder.startswith(os.path.dirname(os.__file__)) and "-packages" not in folder:
            with contextlib.suppress(OSError):
                for entry in os.listdir(folder or "."):
                    if entry.endswith(".py") or os.path.exists(f"{folder or '.'}/{entry}/__init__.py"):
                        names.add(entry.removesuffix(".py"))
    return (names & sys.stdlib_module_names) - set(sys.builtin_module_names)


@contextlib.contextmanager
def apart_from_program(debugpy_folder: str) -> Iterator[None]:
    library, overridden = os.path.dirname(os.__file__), _programs_own_names()
    before = {name: module for name, module in sys.modules.copy().items() if name.split(".")[0] in overridden}
    for name, module in before.items():
        if not (getattr(module, "__file__", None) or library).startswith(library):
            del sys.modules[name]
    environment = {name: os.environ.get(name) for name in _SETTINGS}
    kept = sys.dont_write_bytecode, sys.breakpointhook
    finder = _StandardFirst(_thread.get_ident())
    os.environ.update(_SETTINGS)
    sys.dont_write_bytecode = False
    sys.meta_path = [finder, *sys.meta_path]  # type: ignore[list-item]
    try:
        if "debugpy" not in sys.modules:
            spec = importlib.util.spec_from_file_location("debugpy", f"{debugpy_folder}/__init__.py")
            assert spec and spec.loader
            sys.modules["debugpy"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["debugpy"])
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]  # type: ignore[comparison-overlap]
        sys.dont_write_bytecode, sys.breakpointhook = kept
        for name, value in environment.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        for name in [name for name in sys.modules.copy() if name.split(".")[0] in overridden]:
            del sys.modules[name]
        sys.modules.update(before)
