"""A launched program and all its descendants. The guardian uses this too, so it imports little."""

import contextlib
import glob
import os
import signal
import time
from collections.abc import Iterable
from pathlib import Path

_LONGEST_EXEC = 0.5
# vsize, startcode, env_start and env_end in /proc/PID/stat, after the name. An exec sets startcode last.
_IMAGE_FIELDS = (20, 23, 47, 48)


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def _environment(pid: int) -> bytes:
    """Linux shows none while a process is amid an exec, and only a tracer is told when that ends."""
    found, deadline = b"", time.monotonic() + _LONGEST_EXEC
    with contextlib.suppress(OSError):
        while not (found := Path(f"/proc/{pid}/environ").read_bytes()) and time.monotonic() < deadline:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            size, code, start, end = (int(fields[index]) for index in _IMAGE_FIELDS)
            if not size or (code and start == end):
                break
            time.sleep(0.001)
    return found


def _marked(address: str) -> list[int]:
    """A daemon has left its parent and its group, but still has the session's address in its environment."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if address.encode() in _environment(pid)]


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
