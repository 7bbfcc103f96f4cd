"""Runs one module's tests once, in a network namespace that has only loopback.

`run` starts this file as a process in that namespace, and reads its results from standard output.
"""

import contextlib
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import attrs

from tests.compare.results import TIMED_OUT, WHOLE, Result, Results, read_junit
from tests.compare.suites import REPORT
from tests.harness import toolchain
from tests.harness.client import SERVER, Client, Json
from tests.harness.markers import Source
from tests.harness.processes import Family
from tests.harness.story import Debug

DRIVER, IDLE = Source("compare/driver.py"), Source("compare/idle.cpp")
_NEVER = [DRIVER.at("never"), IDLE.at("never")]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_TAIL = 3000


@attrs.frozen
class Job:
    python: str
    arguments: list[str]
    variables: dict[str, str]
    seconds: float
    # With no backend, the tests run without the debugger.
    backend: str | None = None
    log: str | None = None


def run(job: Job) -> Results:
    namespace = ["unshare", "--map-root-user", "--net"]
    said = toolchain.run(*namespace, sys.executable, "-m", __name__, json.dumps(attrs.asdict(job)))
    return {name: Result(*fields) for name, fields in json.loads(said).items()}


def _plainly(job: Job, folder: str) -> Result:
    """The streams and the session are those that a launch gives a program."""
    with tempfile.TemporaryFile() as output:
        command = [job.python, DRIVER, *job.arguments]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        program = subprocess.Popen(command, cwd=folder, start_new_session=True, **streams)
        copier = subprocess.Popen(["cat"], stdin=program.stdout, stdout=output)
        try:
            code = program.wait(job.seconds)
            outcome = f"status {128 - code if code < 0 else code}"
            with contextlib.suppress(subprocess.TimeoutExpired):
                copier.wait(1)
        except subprocess.TimeoutExpired:
            outcome = TIMED_OUT
        output.seek(0)
        return Result(outcome, output.read().decode(errors="replace")[-_TAIL:])


class _Editor:
    """Opens a session for the program and for each of its children, and continues from every stop."""

    def __init__(self, port: int, seconds: float) -> None:
        self._port, self._seconds = port, seconds
        self.sessions: list[Debug] = []

    def open(self) -> Debug:
        debug = Debug(Client.connect(self._port), {})
        debug.client.hooks["startDebugging"] = lambda arguments: threading.Thread(
            target=self._follow_child, args=[arguments], daemon=True
        ).start()
        self.sessions.append(debug)
        return debug

    def follow(self, debug: Debug, request: str, configuration: Json) -> None:
        debug.start(request, configuration, _NEVER, ["uncaught"])
        while True:
            event = debug.client.take_event("stopped", "terminated", timeout=self._seconds)
            if event["event"] == "terminated":
                return
            debug.client.send_quietly("continue", {"threadId": event["body"]["threadId"]})

    def _follow_child(self, arguments: Json) -> None:
        debug = self.open()
        # Many tests kill a child before its session has started.
        with contextlib.suppress(AssertionError, OSError):
            self.follow(debug, arguments["request"], arguments["configuration"])
        debug.client.hang_up()


def _debugged(job: Job, folder: str) -> Result:
    command = [*SERVER, "--port", "0", *(["--log", job.log] if job.log else [])]
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    editor = _Editor(int(server.stdout.readline().rpartition(":")[2]), job.seconds)
    debug, trouble = editor.open(), ""
    launch = {"program": DRIVER, "args": job.arguments, "python": job.python, "MIMode": job.backend}
    alarm = threading.Timer(job.seconds, debug.client.hang_up)
    alarm.start()
    try:
        editor.follow(debug, "launch", {**launch, "cwd": folder})
    except (AssertionError, ValueError) as error:
        trouble = str(error)
    is_late = not alarm.is_alive()
    alarm.cancel()
    server.terminate()

    changed = [event["breakpoint"] for event in debug.client.events("breakpoint")]
    bound = {each["id"] for each in [*debug.breakpoints.values(), *changed] if each["verified"]}
    told = "".join(each.output("important") for each in editor.sessions)
    exits = debug.client.events("exited")
    if is_late or f"{job.seconds:g} s passed" in trouble:
        outcome = TIMED_OUT
    elif not exits or "dap-proxy has failed" in told:
        outcome = "the debugger failed"
    elif len(bound) < len(_NEVER):
        outcome = "a breakpoint never bound"
    else:
        outcome = f"status {exits[0]['exitCode']}"
    stops = sum(len(each.client.events("stopped")) for each in editor.sessions)
    counts = f"sessions: {len(editor.sessions)}, stops: {stops}"
    return Result(outcome, "\n".join([debug.output(None)[-_TAIL:], told[-_TAIL:], trouble, counts]))


def _main(job: Job) -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # A background job inherits these as ignored, and the tests of signals would notice.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    family = Family()
    for name in [name for name in os.environ if name.startswith("PYTHON")]:
        del os.environ[name]
    os.environ.update(job.variables | family.environment)
    with tempfile.TemporaryDirectory(prefix="compare-", ignore_cleanup_errors=True) as folder:
        whole = (_debugged if job.backend else _plainly)(job, folder)
        family.end(timeout=3)
        report = Path(folder, REPORT)
        results = read_junit(report.read_text(errors="replace")) if report.exists() else {}
    print(json.dumps({name: attrs.astuple(each) for name, each in {**results, WHOLE: whole}.items()}))


if __name__ == "__main__":
    _main(Job(**json.loads(sys.argv[1])))
