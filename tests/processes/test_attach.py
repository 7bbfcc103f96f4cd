"""Attaching to a program that is already running."""

import os
import select
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from dap_proxy.session import ptrace
from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import SERVER, TIMEOUT
from tests.harness.markers import Source
from tests.harness.processes import wait_gone

CORE = Source("core/core.cpp")
SERVICE = Source("processes/service.py")
FAMILY = Source("processes/family.py")


class Service:
    """A Python that the test has started, with no debugger."""

    def __init__(self, python, *arguments):
        core = toolchain.extension("core", CORE, python=python)
        self.process = subprocess.Popen(
            [python, *arguments],
            env={**os.environ, "PYTHONPATH": str(core)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def line(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the program printed nothing"
        return self.process.stdout.readline().decode().strip()

    def wake(self):
        self.process.stdin.write(b"x")


@pytest.fixture
def start():
    started = []

    def start(python, *arguments):
        started.append(Service(python, *arguments))
        return started[-1]

    yield start
    for service in started:
        service.process.kill()
        service.process.communicate()


def attach(debug, *breakpoints, **keys):
    debug.start("attach", debug.configuration(python=None, **keys), breakpoints)


def is_verified(debug):
    changes = (event["breakpoint"] for event in debug.client.events("breakpoint"))
    return any(each["verified"] for each in (*debug.breakpoints.values(), *changes))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("version", "way", "top"),
    [
        ("3.12", "block_with_gil", ["core.cpp:block_with_gil", "service.py:native"]),
        full("debian", "python", ["service.py:read"]),
        full("3.10", "block", ["core.cpp:block", "service.py:native"]),
        full("3.13", "python", ["service.py:read"]),
        full("3.14", "block", ["core.cpp:block", "service.py:native"]),
    ],
)
def test_attach_detach_and_attach_again(new_debug, start, version, way, top):
    python = toolchain.interpreter(version)
    assert subprocess.run([python, "-c", "import debugpy"], capture_output=True).returncode
    service = start(python, SERVICE, way, "3")
    pid = service.process.pid

    for turn in range(2):
        assert service.line().startswith("blocked")
        debug = new_debug()
        attach(debug, SERVICE.at("work"), CORE.at("compute_call"), processId=str(pid))
        debug.pause()
        assert debug.places()[-len(top) - 1 :] == [*top, "service.py:wait"]
        debug.begin("continue")
        service.wake()
        assert debug.wait_stop().where == "service.py:work"
        assert debug.evaluate("n + 1") == str(21 + turn)
        if turn == 0:
            assert debug.resume().where == "core.cpp:compute_call"
        debug.client.request("disconnect", {})
        assert service.line() == f"result {41 + 2 * turn}"
        assert "TracerPid:\t0\n" in Path(f"/proc/{pid}/status").read_text()

    assert service.line().startswith("blocked")
    service.wake()
    assert service.line() == "result 45"
    assert service.process.wait(TIMEOUT) == 0


@pytest.mark.full
@pytest.mark.backend("gdb")
@pytest.mark.parametrize("version", ["3.11", full("3.13")])
def test_attach_again_with_another_installation(new_debug, start, tmp_path, version):
    shutil.copytree(toolchain.ROOT / "dap_proxy", tmp_path / "other/dap_proxy")
    other = ("env", "-C", str(tmp_path / "other"), *SERVER)
    service = start(toolchain.interpreter(version), SERVICE, "python", "2")

    for turn, options in enumerate([{}, {"command": other}]):
        assert service.line().startswith("blocked")
        debug = new_debug(**options)
        attach(debug, SERVICE.at("work"), processId=service.process.pid)
        service.wake()
        assert debug.wait_stop().where == "service.py:work"
        assert debug.evaluate("n + 1") == str(21 + turn)
        debug.client.request("disconnect", {})
        assert service.line() == f"result {41 + 2 * turn}"
    assert service.process.wait(TIMEOUT) == 0


def test_detach_from_a_program_that_stays_wedged(new_debug, start):
    service = start(toolchain.PYTHON, SERVICE, "block_with_gil", "1")
    service.line()
    first, second = new_debug(), new_debug()
    attach(first, SERVICE.at("work"), processId=service.process.pid)
    first.client.request("disconnect", {})
    attach(second, SERVICE.at("work"), processId=service.process.pid)
    service.wake()

    assert second.wait_stop().where == "service.py:work"
    assert second.finish() == 0
    assert service.line() == "result 41"


@pytest.mark.full
def test_children_of_an_attached_program_are_followed(debug, new_debug, start):
    code = f"import runpy\nprint(flush=True)\ninput()\nrunpy.run_path({str(FAMILY.path)!r}, None, '__main__')"
    service = start(toolchain.PYTHON, "-c", code, "run")
    service.line()
    children = Children(debug, new_debug, [FAMILY.at("work")], each_stop(lambda child: child.evaluate("n")))
    attach(debug, FAMILY.at("work"), FAMILY.at("done"), processId=service.process.pid)
    service.process.stdin.write(b"\n")

    assert debug.wait_stop().where == "family.py:done"
    assert children.all() == [("family.py", ["20"])]
    assert debug.finish() == 0


@pytest.mark.parametrize("waits", [True, full(False)])
def test_connect_to_a_listening_debugpy(debug, start, waits):
    port = free_port()
    code = (
        f"import debugpy, runpy; debugpy.listen({port}); print('listening', flush=True); "
        f"{'debugpy.wait_for_client();' * waits} runpy.run_path({str(SERVICE.path)!r})"
    )
    service = start(toolchain.PYTHON, "-Xfrozen_modules=off", "-c", code, "python", "2")
    assert service.line() == "listening"
    attach(debug, SERVICE.at("work"), connect={"host": "localhost", "port": port})

    assert debug.pid == service.process.pid
    assert service.line() == "blocked in Python"
    # One of debugpy's threads may have had the GIL at the attach.
    debug.client.wait(lambda: is_verified(debug), "the breakpoint")
    service.wake()
    assert debug.wait_stop().where == "service.py:work"
    assert debug.step_in().where == "core.cpp:compute"
    assert debug.places()[:2] == ["core.cpp:compute", "service.py:work"]
    assert debug.step_out().where == "service.py:work"
    debug.client.request("disconnect", {})
    service.wake()
    assert [service.line() for _ in range(3)] == ["result 41", "blocked in Python", "result 43"]
    assert service.process.wait(TIMEOUT) == 0


@pytest.mark.full
def test_connect_to_debugpys_command_line(debug, start):
    port = free_port()
    options = ["--listen", f"127.0.0.1:{port}", "--wait-for-client"]
    service = start(toolchain.PYTHON, "-m", "debugpy", *options, FAMILY, "child")
    # It prints nothing when it is ready, and would take a probe for its client.
    while f"0100007F:{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
        assert not wait_gone(service.process.pid, 0.05)
    attach(debug, FAMILY.at("work"), CORE.at("compute_call"), connect={"port": port})

    assert debug.wait_stop().where == "family.py:work"
    assert debug.resume().where == "core.cpp:compute_call"
    assert debug.evaluate("n", "work") == "20"
    assert debug.finish() == 0
    assert service.line() == "child 41"


@pytest.mark.full
def test_refusals_name_the_cause(new_debug, start):
    service = start(toolchain.PYTHON, SERVICE, "python", "1")
    service.line()
    pid = service.process.pid

    def refusal(debug, **keys):
        debug.initialize()
        return debug.client.refusal("attach", debug.configuration(python=None, **keys))

    deny = toolchain.executable("deny_ptrace", Source("launch/deny_ptrace.cpp")) / "deny_ptrace"
    assert "ptrace" in refusal(new_debug(command=[deny, *SERVER]), processId=pid)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "debugpy --listen" in refusal(new_debug(), connect={"port": unused.getsockname()[1]})
    first = new_debug()
    attach(first, processId=pid)
    assert "already debugging" in refusal(new_debug(), processId=pid)
    service.wake()
    assert first.wait_exit() == 0


@pytest.mark.parametrize(("scope", "remedy"), [(1, "prctl"), (2, "ptrace_scope=1"), (3, "reboot")])
def test_yama_refusal_names_the_setting_and_the_remedy(monkeypatch, scope, remedy):
    monkeypatch.setattr(ptrace.procfs, "yama_scope", lambda: scope)
    message = str(ptrace.refusal(os.getpid(), PermissionError("Operation not permitted")))

    assert f"kernel.yama.ptrace_scope is {scope}" in message
    assert remedy in message
