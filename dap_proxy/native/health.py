"""Notices what no debugger reports: that it is frozen itself, or that the program has died."""

import contextlib
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path

import anyio

from dap_proxy.native.debugger import Debugger

_CHECK_SECONDS, _CHECKS = 0.4, 3
# A field of /proc/PID/stat, counted from the state.
_EXIT_STATUS = 49


def _stat(pid: int) -> list[bytes]:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return []


async def _until_lasting(condition: Callable[[], object]) -> None:
    checks = 0
    while checks < _CHECKS:
        await anyio.sleep(_CHECK_SECONDS)
        checks = checks + 1 if condition() else 0


async def until_frozen(native: Debugger, program: Callable[[], int]) -> str:
    """Returns what to tell the user once something has stopped the debugger, which then runs again."""

    def frozen() -> list[int]:
        pids = [native.process.pid] if native.process else []
        with contextlib.suppress(OSError):
            # lldb traces through a server.
            status = Path(f"/proc/{program()}/status").read_bytes()
            pids += map(int, re.findall(rb"\nTracerPid:\s*([1-9]\d*)", status))
        return [pid for pid in pids if _stat(pid)[:1] == [b"T"]]

    await _until_lasting(frozen)
    for pid in frozen():
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGCONT)
    return f"{native.name} was frozen by a stop signal, so the debug session has ended."


async def report_death(native: Debugger, pid: int, known_status: Callable[[], int | None]) -> None:
    """gdb keeps the end of a program to itself while its main thread is held, and may lose it in a race."""

    def is_dead() -> bool:
        with contextlib.suppress(OSError):
            return all(_stat(int(tid))[:1] in ([], [b"Z"]) for tid in os.listdir(f"/proc/{pid}/task"))
        return True

    await _until_lasting(is_dead)
    if not native.is_over:
        fields, status = _stat(pid), known_status()
        if status is None:
            status = os.waitstatus_to_exitcode(int(fields[_EXIT_STATUS])) if fields else -signal.SIGKILL
        native.ended(status)
