"""Modules that the start of a session does not need, and so need not wait for."""

import importlib.util
import sys
from types import ModuleType

_waiting: list[ModuleType] = []


def module(name: str) -> ModuleType:
    """Its code runs when an attribute of it is first used."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
        _waiting.append(sys.modules[name])
    return sys.modules[name]


def import_all() -> None:
    """For a moment when there is nothing else to do."""
    while _waiting:
        vars(_waiting.pop())
