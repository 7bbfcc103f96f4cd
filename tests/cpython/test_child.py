"""A child interpreter that freezes itself to be read, shared by the test_cpython_* files."""

import json
import os
import signal
import subprocess
import textwrap
from pathlib import Path
from typing import Any

import pytest

from dap_proxy.cpython.interpreter import Frame, Interpreter, Patch, ThreadState, find_version
from dap_proxy.errors import UserError
from dap_proxy.process.memory import Memory
from tests.harness import toolchain

every_python = pytest.mark.parametrize("python", [*toolchain.VERSIONS, "debian", "free-threaded"])

# `stop(**facts)` reports the facts and its callers, and freezes the process until `Child.resume`.
PRELUDE = """\
import ctypes, json, os, signal, sys, threading
def callers(frame):
    rows = []
    while frame:
        code = frame.f_code
        qualname = getattr(code, "co_qualname", code.co_name)
        rows.append([code.co_name, qualname, code.co_filename, frame.f_lineno or 0, id(code)])
        frame = frame.f_back
    return rows
def stop(freeze=signal.pthread_kill, **facts):
    os.write(1, json.dumps(dict(facts, stack=callers(sys._getframe(1)))).encode() + b"\\n")
    freeze(threading.get_ident(), signal.SIGSTOP)
stop(symbols={
    name: ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))
    for name in ("_PyRuntime", "Py_Version", "Py_NewRef", "Py_Initialize", "_PyEval_EvalFrameDefault")
    if hasattr(ctypes.pythonapi, name)
}, version=sys.version_info[:2])
"""


class ProcMemory(Memory):
    def __init__(self, pid: int) -> None:
        self.file = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        self.reads = self.bytes_read = 0

    def read_some(self, address: int, size: int) -> bytes:
        self.reads += 1
        self.bytes_read += size
        try:
            return os.pread(self.file, size, address)
        except OSError:
            return b""


class Child:
    def __init__(self, python: str, source: str = "") -> None:
        self.executable = toolchain.interpreter(python)
        command = [self.executable, "-S", "-c", PRELUDE + textwrap.dedent(source)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self._process.pid
        facts = self._await_stop()
        self.symbols: dict[str, int] = facts["symbols"]
        self.version = tuple(facts["version"])
        self.memory = ProcMemory(self.pid)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.memory.file)
        with self._process:
            self._process.kill()

    def _await_stop(self) -> dict[str, Any]:
        line = self._process.stdout.readline()
        assert line, "the child ended"
        assert os.WIFSTOPPED(os.waitpid(self.pid, os.WUNTRACED)[1])
        return json.loads(line)

    def resume(self, line: str | None = None) -> dict[str, Any]:
        """Runs to the next `stop`, with `line` on standard input, and gives its facts."""
        os.kill(self.pid, signal.SIGCONT)
        if line is not None:
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        return self._await_stop()

    def interpreter(self, memory: Memory | None = None) -> Interpreter:
        version = find_version(self.memory, self.symbols.get, str(self.executable))
        return Interpreter(memory or self.memory, version, self.symbols.get, pid=self.pid)

    def apply(self, patches: list[Patch]) -> list[Patch]:
        """Writes the patches, and gives those that undo them."""
        undo = [Patch(patch.address, self.memory.read(patch.address, len(patch.data))) for patch in patches]
        for patch in patches:
            os.pwrite(self.memory.file, patch.data, patch.address)
        return undo


def thread_of(interpreter: Interpreter, tid: int) -> ThreadState:
    (thread,) = (thread for thread in interpreter.threads() if thread.tid == tid)
    return thread


def rows(frames: list[Frame]) -> list[list[object]]:
    """In the form of the child's `callers`."""
    return [[frame.name, frame.qualname, frame.filename, frame.line, frame.code] for frame in frames]


class Flat(Memory):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def read_some(self, address: int, size: int) -> bytes:
        return self._data[address : address + size]


@every_python
def test_the_version_is_found(python: str) -> None:
    with Child(python) as child:
        assert child.interpreter().version == child.version
        assert child.interpreter().initialized()


@pytest.mark.parametrize(
    ("symbols", "minor", "free_threaded", "path", "message"),
    [
        (["_PyRuntime", "Py_Initialize"], 9, 0, "/bin/python3.9", "is Python 3.9"),
        (["Py_Initialize"], 6, 0, "/bin/python", "older than Python 3.10"),
        ([], 0, 0, "/bin/pypy", "does not export"),
        (["_PyRuntime", "Py_Version"], 16, 0, "/bin/python", "is Python 3.16"),
        (["_PyRuntime", "Py_Version"], 13, 1, "/bin/python", "free-threaded Python 3.13"),
    ],
)
def test_an_unsupported_interpreter_is_named(
    symbols: list[str], minor: int, free_threaded: int, path: str, message: str
) -> None:
    memory = Flat(bytes(8) + b"xdebugpy" + bytes([0xF0, 0, minor, 3, 0, 0, 0, 0, free_threaded]) + bytes(7))
    addresses = {"_PyRuntime": 8, "Py_Version": 16, "Py_Initialize": 1}
    with pytest.raises(UserError, match=f"{Path(path)} .*{message}"):
        find_version(memory, {name: addresses[name] for name in symbols}.get, path)


def test_a_real_unsupported_interpreter_is_refused() -> None:
    with Child("3.9") as child, pytest.raises(UserError, match="not supported"):
        child.interpreter()
