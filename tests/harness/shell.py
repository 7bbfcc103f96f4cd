"""Runs dap-proxy's commands as a shell does."""

import contextlib
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tests.harness.markers import PROGRAMS
from tests.harness.processes import Family

SECONDS = 90


class Shell:
    def __init__(self, options: list[str], path: list[Path]) -> None:
        self.family = Family()
        self._options = options
        self._environment = {
            **os.environ,
            **self.family.environment,
            "PYTHONPATH": str(path[0]),
            "TERM": "xterm",
        }
        self._environment.pop("NO_COLOR", None)

    def start(self, command: str, *words, wrapper=(), **streams) -> subprocess.Popen:
        line = [*wrapper, sys.executable, "-m", "dap_proxy", command, *self._options, *words]
        return subprocess.Popen(line, cwd=PROGRAMS, env=self._environment, start_new_session=True, **streams)

    @contextlib.contextmanager
    def running(self, command: str, *words, **options) -> Iterator[subprocess.Popen]:
        """As `start`, for a program that would never end if the test failed."""
        with self.start(command, *words, **options) as process:
            try:
                yield process
            except BaseException:
                self.family.end(0)
                raise

    def __call__(self, command: str, *words) -> tuple[int, str, str]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        process = self.start(command, *words, **pipes, text=True)
        out, errors = process.communicate(timeout=SECONDS)
        return process.returncode, out, errors


def read_until(fd: int, text: str) -> str:
    data = b""
    while text.encode() not in data:
        more = select.select([fd], [], [], SECONDS)[0] and os.read(fd, 4096)
        assert more, f"no {text!r} in {data}"
        data += more
    return data.decode()
