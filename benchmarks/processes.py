"""The processes of a trial. Only one trial runs at a time, so they are all of our descendants."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.outcomes import Failed

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keeps a process that outlives its parent among our descendants."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def _status(pid: int) -> list[str]:
    """The state, the parent and so on; empty once the process has gone."""
    return _read(pid, "stat").rpartition(")")[2].split()


def alive(pid: int) -> bool:
    return _status(pid)[:1] not in ([], ["Z"], ["X"])


def traced(pid: int) -> bool:
    return "TracerPid:\t0\n" not in _read(pid, "status")


def command_line(pid: int) -> list[str]:
    return _read(pid, "cmdline").split("\0")


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if status := _status(pid):
            children.setdefault(int(status[1]), []).append(pid)
    family = [os.getpid()]
    for pid in family:
        family += children.get(pid, [])
    return family[1:]


def resident_megabytes(pids: Iterable[int]) -> float:
    pages = sum(int(fields[1]) for pid in pids if (fields := _read(pid, "statm").split()))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


class Trial:
    """One tool's turn at one row: a scratch folder, an environment and a deadline."""

    def __init__(self, folder: Path, environment: dict[str, str], seconds: float) -> None:
        self.folder = folder
        self.environment = environment
        self._seconds = seconds
        self._deadline = 0.0
        self._started: list[subprocess.Popen[bytes]] = []

    def time_left(self, awaited: str) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise Failed(f"timed out after {self._seconds:g} s, waiting for {awaited}")
        return left

    def spawn(self, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        # Building the program, which comes first, does not count.
        self._deadline = self._deadline or time.monotonic() + self._seconds
        with (self.folder / "stderr.txt").open("ab") as errors:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self.folder,
                env=self.environment,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def run(self, command: Sequence[str | Path]) -> str:
        process = self.spawn(command)
        try:
            output, _ = process.communicate(timeout=self.time_left("the command to end"))
        except subprocess.TimeoutExpired:
            raise Failed(f"timed out after {self._seconds:g} s, waiting for the command to end") from None
        if process.returncode:
            raise Failed(f"exit code {process.returncode}: {self.last_error()}")
        return output.decode(errors="replace")

    def last_error(self) -> str:
        return (self.folder / "stderr.txt").read_text(errors="replace").strip().rpartition("\n")[2]

    def wait_until_gone(self, pids: list[int]) -> None:
        while pids := [pid for pid in pids if alive(pid)]:
            self.time_left(f"{Path(command_line(pids[0])[0]).name} to end")
            time.sleep(0.001)

    def close(self) -> None:
        while living := [pid for pid in descendants() if alive(pid)]:
            for pid in living:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        for process in self._started:
            process.wait()
            with contextlib.suppress(OSError):
                assert process.stdin
                process.stdin.close()
        for pid in descendants():
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
