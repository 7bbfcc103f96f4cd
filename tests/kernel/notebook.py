"""A front end for the tests: jupyter_client, and the debug requests that JupyterLab sends."""

import itertools
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import zmq
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from tests.harness.client import TIMEOUT, Json
from tests.harness.processes import Family

NAME = "python-cpp"


def kernel_command(*words: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "dap_proxy", "kernel", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))


def uncoloured(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def environment(folder: Path, prefix: Path, path: Sequence[Path], family: Family) -> dict[str, str]:
    """Nothing of the user's own Jupyter or IPython is read or written."""
    (folder / "tmp").mkdir(exist_ok=True)
    places = {name: str(folder / "home") for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")}
    places |= {"JUPYTER_PATH": str(prefix / "share/jupyter"), "TMPDIR": str(folder / "tmp")}
    # Under pytest, ipykernel would not capture what native code prints. The kernel has no child sessions.
    left_out = ("PYTEST", "DAP_PROXY_IDLE_SESSIONS")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(left_out)}
    return {**inherited, **places, **family.environment, "PYTHONPATH": ":".join(map(str, path))}


@attrs.frozen
class Outcome:
    reply: Json
    outputs: list[Json]

    def of(self, kind: str) -> list[Json]:
        return [each["content"] for each in self.outputs if each["msg_type"] == kind]

    @property
    def value(self) -> str:
        assert self.reply["status"] == "ok", self.traceback
        return self.of("execute_result")[0]["data"]["text/plain"]

    @property
    def printed(self) -> str:
        return uncoloured("".join(each["text"] for each in self.of("stream")))

    @property
    def traceback(self) -> str:
        [error] = self.of("error")
        assert error["traceback"] == self.reply["traceback"]
        return uncoloured("\n".join(error["traceback"]))


class Notebook:
    def __init__(self, folder: Path, prefix: Path, path: Sequence[Path], **settings: object) -> None:
        self.folder, self.family = folder, Family()
        self.env = environment(folder, prefix, path, self.family)
        specs = KernelSpecManager(kernel_dirs=[str(prefix / "share/jupyter/kernels")])
        self.manager = KernelManager(
            kernel_name=NAME,
            kernel_spec_manager=specs,
            connection_file=str(folder / "kernel-1.json"),
            **settings,
        )
        # A busy machine must not make a clean exit look like a hang.
        self.manager.shutdown_wait_time = 2 * TIMEOUT
        self.messages: list[Json] = []
        self._seq = itertools.count(1)
        self._events_read = 0
        self.thread = 0

    def start(self) -> "Notebook":
        # A restart uses the same file.
        log = self._log = open(self.folder / "kernel.log", "ab")  # noqa: SIM115
        self.manager.start_kernel(cwd=str(self.folder), env=self.env, stdout=log, stderr=log)
        self.client = self.manager.client()
        self.client.start_channels(hb=False)
        self.await_kernel()
        return self

    def await_kernel(self) -> None:
        """A subscription takes effect a moment after it is made."""
        while True:
            key = self.client.kernel_info()
            self.reply(key)
            if self.wait(lambda it, key=key: _parent(it) == key and it["channel"] == "iopub", seconds=0.2):
                return

    def close(self) -> None:
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()
        self.client.stop_channels()
        self._log.close()
        assert self.family.end(10) == []

    # Messages

    def wait(self, is_wanted: Callable[[Json], object], start: int = 0, seconds: float = 0) -> Json:
        """With `seconds`, it is no failure that none comes."""
        channels = {
            name: getattr(self.client, f"{name}_channel") for name in ("shell", "iopub", "control", "stdin")
        }
        deadline = time.monotonic() + (seconds or 3 * TIMEOUT)
        for at in itertools.count(start):
            while at == len(self.messages):
                left = max(deadline - time.monotonic(), 0)
                ready = zmq.select([each.socket for each in channels.values()], [], [], left)[0]
                if not ready and seconds:
                    return {}
                assert ready, [(it["msg_type"], str(it["content"])[:300]) for it in self.messages[-8:]]
                self.messages += [
                    {**each.get_msg(), "channel": name}
                    for name, each in channels.items()
                    if each.socket in ready
                ]
            if is_wanted(self.messages[at]):
                return self.messages[at]
        raise AssertionError

    def reply(self, key: str) -> Json:
        return self.wait(lambda it: _parent(it) == key and it["channel"] in ("shell", "control"))["content"]

    def output(self, key: str, text: str) -> str:
        found = self.wait(lambda it: _parent(it) == key and text in it["content"].get("text", ""))
        return uncoloured(found["content"]["text"])

    def finish(self, key: str) -> Outcome:
        reply = self.reply(key)
        self.wait(lambda it: _parent(it) == key and it["content"].get("execution_state") == "idle")
        return Outcome(reply, [it for it in self.messages if _parent(it) == key and it["channel"] == "iopub"])

    def begin(self, code: str) -> str:
        return self.client.execute(code, allow_stdin=True)

    def run(self, code: str) -> Outcome:
        return self.finish(self.begin(code))

    def control(self, kind: str, content: Json) -> Json:
        message = self.client.session.msg(kind, content)
        self.client.control_channel.send(message)
        return self.finish(message["msg_id"]).reply

    # Debugging

    def attempt(self, command: str, **arguments: object) -> Json:
        request = {"type": "request", "seq": next(self._seq), "command": command, "arguments": arguments}
        reply = self.control("debug_request", request)
        assert (reply["request_seq"], reply["command"]) == (request["seq"], command)
        return reply

    def ask(self, command: str, **arguments: object) -> Json:
        reply = self.attempt(command, **arguments)
        assert reply["success"], reply
        return reply["body"]

    def event(self, name: str) -> Json:
        """The first one since the last that was waited for."""
        found = self.wait(lambda it: it["content"].get("event") == name, self._events_read)
        self._events_read = self.messages.index(found, self._events_read) + 1
        return found["content"]["body"]

    def debug(self, client: str = "jupyterlab", **attach: object) -> None:
        self.ask("initialize", clientID=client, pathFormat="path", linesStartAt1=True, columnsStartAt1=True)
        self.ask("attach", **attach)
        self.event("initialized")

    def break_at(self, path: object, *lines: int) -> list[Json]:
        breakpoints = [{"line": line} for line in lines]
        return self.ask("setBreakpoints", source={"path": str(path)}, breakpoints=breakpoints)["breakpoints"]

    def cell(self, code: str, *lines: int) -> str:
        """Gives the cell's path, and sets its breakpoints."""
        path = self.ask("dumpCell", code=code)["sourcePath"]
        self.break_at(path, *lines)
        return path

    def stopped(self) -> list[tuple[str, int]]:
        """Waits for a stop, and gives its stack."""
        self.stop = self.event("stopped")
        self.thread = self.stop["threadId"]
        self.frames = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        return [(frame.get("source", {}).get("path"), frame["line"]) for frame in self.frames]

    def go(self, command: str = "continue") -> None:
        self.ask(command, threadId=self.thread)
        self.event("continued")

    def step(self, command: str) -> list[tuple[str, int]]:
        self.go(command)
        return self.stopped()

    def variables(self, frame: int = 0) -> dict[str, str]:
        scope = self.ask("scopes", frameId=self.frames[frame]["id"])["scopes"][0]
        found = self.ask("variables", variablesReference=scope["variablesReference"])["variables"]
        return {each["name"]: each["value"] for each in found if not each["name"].endswith(" variables")}

    def evaluate(self, text: str, frame: int = 0, **others: object) -> str:
        number = self.frames[frame]["id"]
        return self.ask("evaluate", expression=text, frameId=number, context="repl", **others)["result"]


def _parent(message: Json) -> str | None:
    return message["parent_header"].get("msg_id")
