"""Finds and ends the processes that one test session started, and no others."""

import contextlib
import ctypes
import os
import select
import signal
import time
import uuid
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def _status(pid: int) -> list[str]:
    """The fields of /proc/PID/stat after the name, or none if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def is_alive(pid: int) -> bool:
    return _status(pid)[:1] not in ([], ["Z"], ["X"])


def wait_gone(pid: int, timeout: float = 10) -> bool:
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    try:
        return bool(select.select([handle], [], [], max(timeout, 0))[0]) or not is_alive(pid)
    finally:
        os.close(handle)


def descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for entry in os.listdir("/proc"):
        if entry.isdigit() and (status := _status(int(entry))):
            children.setdefault(int(status[1]), []).append(int(entry))
    found = list(children.get(root, []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def command_line(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").strip()
    except OSError:
        return ""


class Family:
    """The descendants of the test process that were started with `environment`, or inherited it."""

    def __init__(self) -> None:
        # Orphans are re-parented to the test process, so they stay among its descendants.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._tag = uuid.uuid4().hex
        self.environment = {"DAP_TEST_FAMILY": self._tag}

    def members(self) -> list[int]:
        return [pid for pid in descendants(os.getpid()) if is_alive(pid) and self._has_tag(pid)]

    def named(self, program: str) -> int:
        """The first member whose executable's name begins so."""
        # A parent comes before its children, whatever their ids.
        return next(
            pid
            for pid in self.members()
            if os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith(program)
        )

    def survivors(self, timeout: float) -> list[int]:
        deadline = time.monotonic() + timeout
        return [pid for pid in self.members() if not wait_gone(pid, deadline - time.monotonic())]

    def end(self, timeout: float) -> list[str]:
        """Kill the members that outlive the timeout, and return their command lines."""
        left = {pid: command_line(pid) for pid in self.survivors(timeout)}
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return [f"{pid} {command[:200]}" for pid, command in left.items()]

    def _has_tag(self, pid: int) -> bool:
        try:
            return self._tag.encode() in Path(f"/proc/{pid}/environ").read_bytes()
        except OSError:
            return False
