"""A launched program and all its descendants. The guardian uses this too, so it imports little."""

import contextlib
import glob
import os
import signal
from collections.abc import Iterable
from pathlib import Path


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def _marked(address: str) -> list[int]:
    """A daemon has left its parent and its group, but still has the session's address in its environment."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if address.encode() in _read(f"/proc/{pid}/environ")]


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def members(roots: Iterable[int], address: str, freeze: bool = False) -> set[int]:
    """A frozen process starts no more children, so that none is missed."""
    found, waiting = set[int](), [*roots, *_marked(address)]
    while waiting:
        if (pid := waiting.pop()) not in found:
            found.add(pid)
            send([pid] * freeze, signal.SIGSTOP)
            for path in glob.glob(f"/proc/{pid}/task/*/children"):
                waiting += map(int, _read(path).split())
    return found


def kill(roots: Iterable[int], address: str) -> None:
    """Also the group that each root leads, which holds its orphans."""
    roots = list(roots)
    send([*(-pid for pid in roots), *members(roots, address, freeze=True)], signal.SIGKILL)
