"""Starts a debugger. It imports little, so that one can start before the rest of the server loads."""

import os
import signal
import subprocess
from collections.abc import Sequence

_FILLED_DESCRIPTORS = 128
# The debugger has a Python of its own, which the settings for the user's Python must not reach.
_HIDDEN_PREFIXES = ("PYTHON", "DEBUGINFOD_URLS")


def _fill_descriptors(kept: Sequence[int]) -> None:
    """For a library named /proc/self/fd/N, gdb would open a pipe of its own under that number, and hang."""
    null = os.open(os.devnull, os.O_RDONLY)
    for fd in {*range(3, _FILLED_DESCRIPTORS), *kept}:
        os.set_inheritable(fd if fd in kept or fd == null else os.dup2(null, fd), True)


class Spawned:
    """In a session of its own, where the terminal's Ctrl-C does not reach it. Raises OSError."""

    def __init__(self, command: Sequence[str], pass_fds: Sequence[int] = ()) -> None:
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN_PREFIXES)
        }
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**environment, "LC_ALL": "C.UTF-8"},
            start_new_session=True,
            close_fds=False,
            preexec_fn=lambda: _fill_descriptors(pass_fds),
        )
        self.command = list(command)
        self.pid = self._process.pid

    def take_pipes(self) -> tuple[int, int]:
        """Its output and its input, which the caller is to close."""
        assert self._process.stdout and self._process.stdin
        with self._process.stdout as output, self._process.stdin as source:
            return os.dup(output.fileno()), os.dup(source.fileno())

    def signal(self, number: int) -> None:
        """To its whole group, which holds lldb-server too."""
        if self._process.returncode is None:
            os.killpg(self.pid, number)

    def reap(self) -> None:
        self._process.wait()


_ahead: list[Spawned] = []


def start_ahead(command: Sequence[str]) -> None:
    _ahead.append(Spawned(command))


def spawn(command: Sequence[str], pass_fds: Sequence[int]) -> Spawned:
    if _ahead and _ahead[0].command == list(command):
        return _ahead.pop()
    return Spawned(command, pass_fds)


def drop_unused() -> None:
    while _ahead:
        unused = _ahead.pop()
        unused.signal(signal.SIGKILL)
        unused.reap()
        for fd in unused.take_pipes():
            os.close(fd)


def remove_leftovers(pid: int) -> None:
    """A gdb that is killed while it reads an address index leaves that file's folder behind."""
    import glob
    import shutil
    import tempfile

    for folder in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"dap-proxy-{pid}-*")):
        shutil.rmtree(folder, ignore_errors=True)


def import_statement(module: str) -> str:
    """Python for a debugger, which imports a module of this copy of dap-proxy, but no package beside it."""
    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    return f"import sys; sys.path.insert(0, {root!a}); import dap_proxy; sys.path.pop(0); import {module}"
