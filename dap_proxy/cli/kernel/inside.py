"""Runs inside ipykernel, on the user's Python. It is sent there as text, and imports nothing of dap-proxy.

The shell has it as `_dap_proxy`. Each message on its socket is one packet of JSON.
"""

import _imp
import base64
import contextlib
import itertools
import json
import os
import pdb
import sys
import threading
from typing import Any

_MOST_BYTES = 1 << 17
_MOST_CAUSES = _MOST_ARGUMENTS = 8


class Inside:
    def __init__(self, shell: Any, fd: int, connection_file: str) -> None:
        self._shell, self._fd, self._pid = shell, fd, os.getpid()
        self._numbers, self._lock = itertools.count(), threading.Lock()
        os.set_inheritable(fd, False)
        # For %connect_info, and for libraries that find their notebook by this file's name.
        shell.kernel.parent.connection_file = connection_file
        self._show_traceback, shell._showtraceback = shell._showtraceback, self._show_with_origin
        self._create_dynamic = _imp.create_dynamic
        # dap-proxy's agent takes over the built-in hook, which would otherwise start pdb.
        if sys.breakpointhook is sys.__breakpointhook__ and not os.environ.get("PYTHONBREAKPOINT"):
            sys.breakpointhook = pdb.set_trace
        self._breakpoint_hook = sys.breakpointhook
        # ipykernel lists the variables of an idle kernel, and opens them too if it thinks it is debugged.
        if debugger := getattr(shell.kernel, "debugger", None):
            debugger.is_started = True
        compiler = sys.modules["ipykernel.compiler"]
        marked = [each for each in threading.enumerate() if getattr(each, "is_pydev_daemon_thread", False)]
        self._ask(
            "hello",
            folder=compiler.get_tmp_directory(),
            seed=compiler.get_tmp_hash_seed(),
            threads=[each.native_id for each in marked],
        )

    def _ask(self, question: str, **arguments: Any) -> Any:
        """An interrupt may have left an earlier answer unread. A forked child has nobody to ask."""
        if os.getpid() != self._pid:
            return None
        with self._lock, contextlib.suppress(OSError, ValueError):
            number = next(self._numbers)
            os.write(self._fd, json.dumps([number, question, arguments]).encode())
            while (answer := json.loads(os.read(self._fd, _MOST_BYTES)))[0] != number:
                pass
            return answer[1]
        return None

    def _show_with_origin(self, kind: Any, error: Any, lines: list[str]) -> Any:
        """The debugger knows an exception that began in C++ by the address of its message."""
        addresses, each = list[int](), error
        for _ in range(_MOST_CAUSES):
            if isinstance(each, BaseException):
                addresses += map(id, vars(BaseException)["args"].__get__(each)[:_MOST_ARGUMENTS])
                each = each.__cause__ or (None if each.__suppress_context__ else each.__context__)
        origin = self._ask("origin", addresses=addresses) if addresses else None
        return self._show_traceback(kind, error, [*lines, *origin] if origin else lines)

    def _load_extension(self, spec: Any, *others: Any) -> Any:
        """A cell may have built it, and have breakpoints in its text."""
        self._ask("loading", path=str(spec.origin))
        return self._create_dynamic(spec, *others)

    def set_debugging(self, is_on: bool) -> None:
        _imp.create_dynamic = self._load_extension if is_on else self._create_dynamic
        if sys.breakpointhook in (self._breakpoint_hook, sys.__breakpointhook__):
            sys.breakpointhook = sys.__breakpointhook__ if is_on else self._breakpoint_hook

    def rich(self, value: object) -> str:
        data, metadata = self._shell.display_formatter.format(value)
        return json.dumps({"data": data, "metadata": metadata}, default=_text)


def _text(value: object) -> str:
    """An image's bytes travel as Base64."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
