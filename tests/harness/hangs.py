"""The programs of tests/programs/hangs, and `dap-proxy stacks` on them."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tests.harness import toolchain
from tests.harness.client import TIMEOUT, Json
from tests.harness.markers import Source
from tests.harness.processes import Family

JOBS, STUCK = Source("hangs/jobs.py"), Source("hangs/stuck.cpp")


def environment(
    compiler: toolchain.Compiler = toolchain.GCC, python: Path = toolchain.PYTHON
) -> dict[str, str]:
    """The library uses only the stable part of the C API, so one build serves all that have a GIL."""
    flags = [f"-I{toolchain.python_include(python)}", *["-fopenmp"] * (compiler.name == "g++")]
    return {
        "STUCK_LIBRARY": str(
            toolchain.library("stuck", STUCK, compiler=compiler, flags=flags) / "libstuck.so"
        )
    }


@contextlib.contextmanager
def running(
    *command: str | os.PathLike[str], env: dict[str, str] | None = None
) -> Iterator[subprocess.Popen[str]]:
    family = Family()
    whole = {**os.environ, **environment(), **family.environment, **(env or {})}
    with subprocess.Popen(
        command, env=whole, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()
            while family.end(0):
                pass


def stacks(*words: object, wrapper: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
    command = [*wrapper, sys.executable, "-m", "dap_proxy", "stacks", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90)


def report_when(is_ready: Callable[[Json], object], *words: object, wrapper: Sequence[str] = ()) -> Json:
    """A program cannot say that it has got stuck, so this looks until it has."""
    deadline = time.monotonic() + 3 * TIMEOUT
    while True:
        done = stacks("--json", *words, wrapper=wrapper)
        assert "Traceback" not in done.stderr, done.stderr
        if done.stdout and is_ready(report := json.loads(done.stdout)):
            return report
        assert time.monotonic() < deadline, f"{done.stderr}{stacks(*words, wrapper=wrapper).stdout}"
        time.sleep(0.2)


def threads(report: Json) -> list[Json]:
    return [thread for process in report["processes"] for thread in process["threads"]]


def own_frames(thread: Json) -> list[str]:
    return [frame["function"] for frame in thread["frames"] if frame["origin"] == "user"]


def wants_gil(report: Json) -> bool:
    """Whether the native worker of tests/programs/hangs/stuck.cpp has come to wait for the GIL."""
    return any(each["wait"] and "work_in_python" in own_frames(each) for each in threads(report))
