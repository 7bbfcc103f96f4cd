"""Each fault in each state: the editor is told, nothing is left, and an attached program runs on."""

import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

from dap_proxy.process import procfs
from tests.harness import toolchain
from tests.harness.client import TIMEOUT
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.processes import wait_gone

CORE = Source("core/core.cpp")
VICTIM = Source("reliability/victim.py")
# The promise is 3 s. A machine that is busy with other tests gets more.
SECONDS = 3 * max(1, os.getloadavg()[0] / len(os.sched_getaffinity(0)))

# For each state: where it stops first, and the request that is then under way.
STATES = {
    "starting": (None, None),
    "running": (None, None),
    "python_stop": (VICTIM.at("python"), None),
    "native_stop": (CORE.at("compute_call"), None),
    "python_step": (VICTIM.at("pause"), "stepIn"),
    "native_step": (CORE.at("block"), "next"),
    "python_evaluation": (VICTIM.at("python"), "spin()"),
    "injected_evaluation": (CORE.at("compute_call"), "spin()"),
    "native_evaluation": (CORE.at("compute_call"), 'demo::await_byte(50, "evaluating")'),
}
# For each fault: whom it strikes, the signal, and what the editor's message says.
FAULTS = {
    "kill_program": ("program", signal.SIGKILL, "SIGKILL"),
    "kill_debugger": ("debugger", signal.SIGKILL, "exited unexpectedly"),
    "freeze_debugger": ("debugger", signal.SIGSTOP, "frozen"),
    "close_pipe": ("pipe", 0, ""),
    "SIGINT": ("proxy", signal.SIGINT, "SIGINT"),
    "SIGTERM": ("proxy", signal.SIGTERM, "SIGTERM"),
    "SIGHUP": ("proxy", signal.SIGHUP, "SIGHUP"),
    "SIGKILL": ("proxy", signal.SIGKILL, "dap-proxy was killed"),
}
# docs/reliability.md explains these.
UNSAVED = {
    ("injected_evaluation", "kill_debugger"),
    ("native_evaluation", "kill_debugger"),
    ("injected_evaluation", "SIGKILL"),
}
SAMPLE = {
    ("launch", "native_stop", "kill_program"),
    ("launch", "python_stop", "SIGKILL"),
    ("attach", "native_step", "SIGKILL"),
    ("attach", "running", "kill_debugger"),
    ("attach", "native_stop", "freeze_debugger"),
    ("attach", "injected_evaluation", "SIGTERM"),
}


def thread_states(pid):
    threads = (procfs.stat(int(tid)) for tid in os.listdir(f"/proc/{pid}/task"))
    return [stat.state for stat in threads if stat]


class Scene:
    def __init__(self, debug, gate, core, request, output):
        self.debug, self.gate, self.request, self._output = debug, gate, request, output
        self.process = None
        if request == "launch":
            self._config = debug.configuration(VICTIM, gate, path=core)
            return
        with output.open("wb") as file:
            environment = {**os.environ, "PYTHONPATH": str(core[0])}
            self.process = subprocess.Popen([toolchain.PYTHON, VICTIM, gate], env=environment, stdout=file)
        self.wait_output("waiting")
        self._config = debug.configuration(python=None, processId=self.process.pid)

    def wait_output(self, text, times=1):
        read = self._output.read_text if self.process else self.debug.output
        wait_for(lambda: read().count(text) >= times, repr(text))

    def reach(self, state):
        debug, (place, work) = self.debug, STATES[state]
        if state == "starting":
            debug.initialize()
            debug.client.request(self.request, self._config)
            return
        debug.start(self.request, self._config, [place] if place else [VICTIM.at("python"), CORE.at("twice")])
        if state == "running":
            self.wait_output("waiting")
            # An attached program has said that before. It runs once the attach's helper thread has ended.
            wait_for(lambda: thread_states(debug.pid) == ["S"], "the program run")
            return
        for _ in range(2 if state == "python_step" else 1):
            self.gate.release()
        debug.wait_stop()
        if work in ("stepIn", "next"):
            debug.begin(work)
            self.wait_output("blocked" if work == "next" else "pausing")
        elif work:
            frame = debug.frame("main" if work == "spin()" else None)
            debug.client.send("evaluate", {"expression": work, "frameId": frame.id, "context": "repl"})
            self.wait_output("evaluating")

    def runs_on(self):
        for _ in range(3):
            self.gate.release()
        assert self.process.wait(TIMEOUT) == 0
        assert self._output.read_text().endswith("result 42\n")


@pytest.fixture
def new_scene(new_debug, new_gate, core, tmp_path):
    scenes = []

    def new_scene(request):
        (tmp_path / "temporary").mkdir()
        debug = new_debug(env={"TMPDIR": str(tmp_path / "temporary")})
        scenes.append(Scene(debug, new_gate(), core, request, tmp_path / "output.txt"))
        return scenes[-1]

    yield new_scene
    for scene in scenes:
        if scene.process:
            scene.process.kill()
            wait_gone(scene.process.pid)
            scene.process.poll()


def doors(pid):
    """The lines of the kernel's table for the process's named sockets."""
    held = {os.path.realpath(fd).rpartition("[")[2][:-1] for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = map(str.split, Path("/proc/net/unix").read_text().splitlines())
    return {row[7] for row in rows if row[6] in held and len(row) > 7}


@pytest.mark.parametrize(
    ("how", "state", "fault"),
    [
        pytest.param(*case, marks=() if case in SAMPLE else pytest.mark.full)
        for case in itertools.product(("launch", "attach"), STATES, FAULTS)
    ],
)
def test_fault(new_scene, backend, tmp_path, how, state, fault):
    scene = new_scene(how)
    scene.reach(state)
    debug, client = scene.debug, scene.debug.client
    whom, number, cause = FAULTS[fault]
    pids = {"program": debug.pid, "proxy": client.process.pid, "debugger": client.family.named(backend)}
    sockets = doors(client.process.pid)
    assert sockets

    if whom == "pipe":
        client.hang_up()
    else:
        os.kill(pids[whom], number)
    client.wait_event("terminated", timeout=SECONDS)
    assert cause in debug.output("important") + debug.output("console")
    client.hang_up()
    assert not client.family.survivors(SECONDS)
    assert not list((tmp_path / "temporary").iterdir())
    if how == "launch" or whom == "program":
        assert wait_gone(pids["program"], SECONDS)
    elif (state, fault) not in UNSAVED:
        scene.runs_on()
    else:
        scene.process.kill()
        assert wait_gone(pids["program"], SECONDS)
    assert not [name for name in sockets if name in Path("/proc/net/unix").read_text()]
    assert not client.files["server stderr"].read_text()
