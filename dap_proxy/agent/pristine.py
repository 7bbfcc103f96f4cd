"""Keeps the program's patches of the standard library, such as mocks, from the agent and debugpy."""

import builtins
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any


class _View(ModuleType):
    """A module's functions as they were when the agent came. Its data is looked up afresh."""

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        vars(self).update((name, it) for name, it in vars(module).items() if callable(it))
        vars(self)["__getattr__"] = lambda name: getattr(module, name)


SINCE = time.time()
_VIEWS = {module: _View(module) for module in (builtins, json, os, os.path, threading, time)}
vars(_VIEWS[os])["path"] = _VIEWS[os.path]


def _patches() -> list[tuple[ModuleType, str, Any, Any]]:
    """Each with its module and name, the patch and the original."""
    return [
        (module, name, now, original)
        for module, view in _VIEWS.items()
        for name, original in vars(view).items()
        if callable(original)
        and name != "__getattr__"
        and (now := vars(module).get(name, original)) is not original
    ]


@contextlib.contextmanager
def lifted(is_safe: bool) -> Iterator[None]:
    """Takes the patches out of the real modules, which is safe while no thread of the program runs."""
    patches = _patches() if is_safe else []
    for module, name, _, original in patches:
        setattr(module, name, original)
    try:
        yield
    finally:
        for module, name, patch, _ in patches:
            setattr(module, name, patch)


def shield(names: set[str], folder: str) -> None:
    """Of the modules with these names, those in the folder get the views and the original functions."""
    originals: dict[int, Any] = {id(module): view for module, view in _VIEWS.items()}
    originals.update((id(patch), original) for _, _, patch, original in _patches())
    for name in names:
        space = getattr(sys.modules.get(name), "__dict__", {})
        if (space.get("__file__") or "").startswith(folder):
            space.update({key: originals[id(it)] for key, it in space.items() if id(it) in originals})
            space.setdefault("open", _VIEWS[builtins].open)
