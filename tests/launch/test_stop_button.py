"""`terminate` lets the program save its data, and never runs the statement that the user has stopped at."""

import signal
import subprocess

import pytest

from dap_proxy.session import family
from tests.harness import toolchain
from tests.harness.children import Children
from tests.harness.client import TIMEOUT
from tests.harness.ctypes_calls import library
from tests.harness.engines import each_engine
from tests.harness.markers import Source
from tests.harness.processes import wait_gone

RUNTIME = Source("transparency/runtime.cpp")
UNSAVED = Source("transparency/unsaved.py")

one_backend = pytest.mark.backend("gdb")


@pytest.fixture
def launch(debug, tmp_path):
    def launch(way, *breakpoints, **keys):
        breakpoints = [UNSAVED.at("finally"), *breakpoints]
        debug.launch(UNSAVED, library(RUNTIME), way, cwd=tmp_path, breakpoints=breakpoints, **keys)

    return launch


def stop(debug):
    debug.client.request("terminate")
    return debug.wait_exit()


@pytest.mark.parametrize("way", ["sleep", "spin", "ignoring"])
@pytest.mark.parametrize("is_paused", [False, True], ids=["running", "paused"])
def test_a_running_program_unwinds(debug, launch, tmp_path, way, is_paused):
    launch(way)
    debug.wait_output("ready\n")
    if is_paused:
        debug.pause()
        assert debug.evaluate("way") == repr(way)

    assert stop(debug) == 128 + signal.SIGINT
    assert debug.output() == "ready\nfinally\natexit\n"
    assert (tmp_path / "python.txt").read_text() == "from Python\n"


@one_backend
def test_so_does_one_without_the_debugger(debug, launch):
    launch("sleep", noDebug=True)
    debug.wait_output("ready\n")

    assert stop(debug) == 128 + signal.SIGINT
    assert debug.output() == "ready\nfinally\natexit\n"


@one_backend
@each_engine
@pytest.mark.parametrize(
    ("way", "output"), [("harm", ""), ("stubborn", "again\nagain\n"), ("thread", "ready\n")]
)
def test_the_statement_of_a_python_stop_never_runs(debug, launch, python, way, output):
    launch(way, UNSAVED.at("harm"), python=toolchain.interpreter(python))
    debug.wait_stop()

    stop(debug)

    assert debug.output() in (output + "finally\natexit\n", "finally\natexit\n" * (way == "thread"))
    assert "dap_proxy" not in debug.output("stderr")


def test_at_a_native_stop_the_buffers_are_saved(debug, launch, tmp_path):
    (tmp_path / "never").touch()
    launch("native", RUNTIME.at("buffered"))
    debug.wait_stop()

    assert stop(debug) == 128 + signal.SIGKILL
    saved = {path.name: path.read_text() for path in tmp_path.iterdir() if path.is_file()}
    assert saved == {"never": "", "python.txt": "from Python\n", "c.txt": "from C\n"}


@pytest.mark.parametrize("pressed_in", ["parent", "child"])
def test_a_child_at_a_python_stop_unwinds_too(debug, new_debug, launch, pressed_in):
    children = Children(debug, new_debug, [UNSAVED.at("harm"), UNSAVED.at("finally")])
    launch("child_harm", UNSAVED.at("harm"))
    _, child = children.next()
    child.wait_stop()

    (debug if pressed_in == "parent" else child).client.request("terminate")

    assert debug.wait_exit() == 128 + signal.SIGINT
    assert debug.output() == "finally\natexit\n" * 2


def test_a_child_at_a_native_stop_saves_its_buffers_and_lets_the_parent_end(
    debug, new_debug, launch, tmp_path
):
    children = Children(debug, new_debug, [RUNTIME.at("buffered")])
    (tmp_path / "never").touch()
    launch("child_native", RUNTIME.at("buffered"))
    _, child = children.next()
    child.wait_stop()

    child.client.request("disconnect", {"terminateDebuggee": True})

    assert debug.wait_exit() == 128 + signal.SIGINT
    assert debug.output() == "finally\natexit\n"
    assert [(tmp_path / name).read_text() for name in ("never", "c.txt")] == ["", "from C\n"]


@one_backend
def test_a_program_that_will_not_end_is_killed_with_its_buffers_saved(debug, launch, tmp_path):
    launch("deaf")
    debug.wait_output("ready\n")

    assert stop(debug) == 128 + signal.SIGKILL
    assert (tmp_path / "python.txt").read_text() == "from Python\n"


@one_backend
@pytest.mark.parametrize("second", ["terminate", "disconnect"])
def test_a_second_stop_kills(debug, launch, second):
    launch("deaf")
    debug.wait_output("ready\n")
    first = debug.client.send("terminate")
    debug.wait_output("no")

    debug.client.request(second)

    assert debug.wait_exit() == 128 + signal.SIGKILL
    assert debug.client.response(first)["success"]


@one_backend
@pytest.mark.parametrize("request_name", ["terminate", "disconnect"])
def test_a_daemon_of_the_programs_ends_too(debug, launch, tmp_path, request_name):
    launch("daemon")
    debug.wait_output("ready\n")

    debug.client.request(request_name)

    assert wait_gone(int((tmp_path / "daemon.txt").read_text()))


def test_a_daemon_is_found_amid_an_exec(tmp_path):
    (script := tmp_path / "again.sh").write_text('exec /bin/sh "$0"')
    with subprocess.Popen(["/bin/sh", script], env={"ADDRESS": str(tmp_path)}) as daemon:
        try:
            assert all(family.members([], f"ADDRESS={tmp_path}") == {daemon.pid} for _ in range(300))
        finally:
            daemon.kill()


def test_an_attached_program_runs_on(debug):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([toolchain.PYTHON, "-uc", "print(); print(input())"], **streams) as program:
        try:
            program.stdout.readline()
            debug.start("attach", debug.configuration(python=None, processId=program.pid))

            debug.client.request("terminate")

            assert program.communicate("alive\n", TIMEOUT) == ("alive\n", None)
        finally:
            program.kill()


@one_backend
def test_restarts_in_quick_succession_leave_one_program(debug, launch):
    launch("harm", UNSAVED.at("harm"))
    debug.wait_stop()

    for seq in [debug.client.send("restart", {}) for _ in range(3)]:
        debug.client.result(seq)

    pids = [event["systemProcessId"] for event in debug.client.events("process")]
    debug.client.wait_event("stopped", where=lambda body: body["threadId"] == pids[-1])
    assert all(map(wait_gone, pids[:-1]))
    assert not debug.client.events("terminated")


@one_backend
def test_the_server_exits_after_disconnect(debug, launch):
    launch("sleep")

    debug.client.request("disconnect")

    assert debug.client.process.wait(TIMEOUT) == 0
