"""Hands the agent's environment variables to the processes that the program starts.

Most inherit them from the C library. The redirections here cover a child that is given an environment of its
own, and a Python that ignores its environment.
"""

from __future__ import annotations

import _imp
import posix
import sys

from . import words
from .environment import (
    ADDRESS,
    UNBUFFERED,
    as_bytes,
    as_text,
    decoded,
    is_isolated,
    with_agent,
    without_agent,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from .native import Native, Plan

_X_OK = 1
# The places of these among the arguments of `_posixsubprocess.fork_exec`.
_ARGV, _PATHS, _ENVIRONMENT, _STDOUT = 0, 1, 5, 9


def _path(name: Any) -> str:
    return as_text(posix.fspath(name))


def _parse(entries: Iterable[bytes]) -> dict[str, str]:
    return decoded({name: value for name, _, value in (entry.partition(b"=") for entry in entries)})


def _is_python(path: str) -> bool:
    return path.rpartition("/")[2].removesuffix("t").rstrip("0123456789.") == "python"


class Children:
    def __init__(self, native: Native) -> None:
        self._native = native
        # The value for ADDRESS, which is empty while children are not followed.
        self.addresses = ""
        self._launcher: list[str] = []
        real = sys.modules["posix"]
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            native.redirect(getattr(real, name, None), self._on_spawn)
        for loads_module in (_imp.exec_builtin, _imp.exec_dynamic):
            native.redirect(loads_module, lambda _, arguments, __: self._on_module(arguments[0]))

    def configure(self, addresses: str, is_following: bool, launcher: list[str]) -> None:
        """ADDRESS is passed on in any case, since Stop knows the program's descendants by it."""
        self.addresses, self._launcher = addresses if is_following else "", launcher
        # An import is noticed only while a session is attached.
        self._on_module(sys.modules.get("_posixsubprocess"))
        now = self._c_environment()
        wanted = with_agent(now, addresses) if is_following else {**without_agent(now), ADDRESS: addresses}
        for name in (ADDRESS, "PYTHONPATH"):
            if name not in wanted:
                posix.unsetenv(name)
            elif wanted[name] != now.get(name):
                posix.putenv(name, wanted[name])

    def _c_environment(self) -> dict[str, str]:
        """Native code may have changed it without `os.environ` knowing."""
        native, entries = self._native, list[bytes]()
        table = native.word(native.facts["environ"])
        while table and (entry := native.word(table + 8 * len(entries))):
            entries.append(native.call_for_object("PyBytes_FromString", entry))
        return _parse(entries)

    def _on_module(self, module: Any) -> None:
        if getattr(module, "__name__", None) == "_posixsubprocess":
            self._native.redirect(module.fork_exec, self._on_fork_exec)

    def _passed_on(
        self, given: dict[str, str] | None, path: str, has_own_output: bool
    ) -> dict[str, str] | None:
        """The child's environment, or None if the program's choice can stand."""
        original = self._c_environment() if given is None else given
        environment = dict(original)
        # Only output that goes to the debug console has to be unbuffered.
        if has_own_output and environment.get("PYTHONUNBUFFERED") == UNBUFFERED:
            del environment["PYTHONUNBUFFERED"]
        # An environment without PATH was made for this very child. Only a Python gets more than that.
        if self.addresses and ("PATH" in environment or ADDRESS in environment or _is_python(path)):
            environment = with_agent(environment, self.addresses)
        return None if environment == original else environment

    def _through_launcher(self, path: str, argv: Sequence[Any]) -> list[str] | None:
        """For a Python that will not look at PYTHONPATH, a command that waits for its session first."""
        words = list(map(_path, argv or ()))
        is_runnable = self.addresses and path.startswith("/") and posix.access(self._launcher[-1], 0)
        if is_isolated(words[1:]) and _is_python(path) and is_runnable:
            return [*self._launcher, "child", self.addresses, path, *words]
        return None

    def _on_fork_exec(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> Plan | None:
        changed, given = list(arguments), arguments[_ENVIRONMENT]
        if not all(isinstance(each, list | tuple | None) for each in (given, *arguments[: _PATHS + 1])):
            # These are not from `subprocess`, and may have no end.
            return None
        if given is None and any(map(callable, arguments)):
            # A `preexec_fn` may change the environment that the child inherits.
            return None
        path = next((_path(each) for each in arguments[_PATHS] if posix.access(each, _X_OK)), "")
        environment = self._passed_on(
            None if given is None else _parse(given), path, arguments[_STDOUT] != -1
        )
        if environment is not None:
            changed[_ENVIRONMENT] = [as_bytes(f"{name}={value}") for name, value in environment.items()]
        if command := self._through_launcher(path, arguments[_ARGV]):
            changed[_ARGV], changed[_PATHS] = command, (as_bytes(command[0]),)
        return original, tuple(changed), keywords

    def _on_spawn(self, original: Any, arguments: tuple[Any, ...], keywords: Any) -> Plan | None:
        path, argv, given = arguments
        parsed = None if given is None else {_path(name): _path(value) for name, value in given.items()}
        environment = self._passed_on(parsed, _path(path), bool(keywords.get("file_actions")))
        # After an exec the session goes on, and injects the agent by itself.
        is_followed = original.__name__ == "execve" and not self._native.shared[words.DORMANT]
        if not is_followed and (command := self._through_launcher(_path(path), argv)):
            path, argv = command[0], command
        return original, (path, argv, given if environment is None else environment), keywords
