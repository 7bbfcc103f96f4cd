"""The standard library for the agent and debugpy, though the program may have a `json.py` of its own."""

from __future__ import annotations

import _thread
import posix
import sys

from .loader import real_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LIBRARY = getattr(sys, "_stdlib_dir", None) or real_import("encodings").__path__[0].rpartition("/")[0]
# Importing these changes a program: `threading` takes the importing thread for the main one, and `ctypes`
# does not survive a second `Py_Initialize` on 3.12.
_ONLY_IF_LOADED = ("ctypes", "threading")


def _is_standard(module: object) -> bool:
    file = getattr(module, "__file__", None) or _LIBRARY
    return file.startswith(_LIBRARY) or "/lib-dynload/" in file


def _programs_own_names() -> set[str]:
    """The names of standard modules that the program's folders override."""
    names = set()
    for folder in sys.path:
        if isinstance(folder, str) and not folder.startswith(_LIBRARY) and "-packages" not in folder:
            try:
                entries = set(posix.listdir(folder or "."))
            except OSError:
                continue
            names |= {
                name
                for name in sys.stdlib_module_names
                if f"{name}.py" in entries
                or (name in entries and posix.access(f"{folder or '.'}/{name}/__init__.py", 0))
            }
    return names - set(sys.builtin_module_names)


class _StandardModules:
    """In this context, this thread gets the standard module where the program has one of the same name."""

    def __enter__(self) -> None:
        self._ident = _thread.get_ident()
        self._path = [_LIBRARY, *(entry for entry in sys.path if str(entry).endswith("lib-dynload"))]
        self._overridden = _programs_own_names()
        self._before = {name: sys.modules[name] for name in self._contested()}
        for name, module in self._before.items():
            if not _is_standard(module):
                del sys.modules[name]
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        for name in self._contested():
            del sys.modules[name]
        sys.modules.update(self._before)

    def _contested(self) -> list[str]:
        return [name for name in sys.modules.copy() if name.partition(".")[0] in self._overridden]

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if _thread.get_ident() != self._ident or name not in self._overridden:
            return None
        if sys.modules["_frozen_importlib"].FrozenImporter.find_spec(name):
            return None
        return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, self._path)


def _import_now(name: str, fromlist: Any) -> Any:
    top = name.partition(".")[0]
    if top not in sys.stdlib_module_names or top in _ONLY_IF_LOADED:
        # debugpy tries Django and others, which only the program may import.
        if name not in sys.modules:
            raise ModuleNotFoundError(name)
    elif name not in sys.modules or not _is_standard(sys.modules[name]):
        with _StandardModules():
            return real_import(name, fromlist=fromlist)
    return real_import(name, fromlist=fromlist)


class _LazyModule:
    """debugpy names many modules that showing values never uses."""

    def __init__(self, name: str) -> None:
        self.__name = name
        self.__module: Any = None

    def __getattr__(self, attribute: str) -> Any:
        self.__module = self.__module or _import_now(self.__name, ())
        return getattr(self.__module, attribute)


def import_module(name: str, fromlist: Any) -> Any:
    """Gives what `__import__` does."""
    if fromlist or name.partition(".")[0] not in sys.stdlib_module_names:
        return _import_now(name, fromlist)
    return _LazyModule(name)
