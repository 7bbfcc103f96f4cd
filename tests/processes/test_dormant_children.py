"""A child has no session until it needs one, and yet misses no breakpoint and no crash."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from dap_proxy.arch.cpu import Syscall
from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import TIMEOUT
from tests.harness.ctypes_calls import library
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.story import Breakpoint

BROOD = Source("processes/brood.py")
NATIVE = Source("processes/brood.cpp")
IDLE_SESSIONS = {"DAP_PROXY_IDLE_SESSIONS": "8"}
one_backend = pytest.mark.backend("gdb")


def launch(debug, way, *arguments, breakpoints=()):
    debug.launch(BROOD, way, library(NATIVE), *arguments, breakpoints=breakpoints, exceptions=["uncaught"])


def where(child):
    return child.stop.reason, child.places()[0]


def all_waiting(debug, count):
    debug.client.wait(lambda: debug.output().count("waiting") == count, "the children")


def test_children_that_end_without_a_stop_are_never_shown(debug):
    launch(debug, "quiet", breakpoints=[BROOD.at("work"), NATIVE.at("count")])

    assert debug.wait_exit() == 0
    assert debug.output() == "status 0\n"
    assert not debug.client.child_sessions


@pytest.mark.parametrize(
    ("way", "stop", "status"),
    [
        ("handler", ("breakpoint", "brood.cpp:on_fork"), 0),
        ("native 0", ("breakpoint", "brood.cpp:count"), 2),
        ("native 1", ("exception", "brood.cpp:fault"), -signal.SIGSEGV),
        ("native 2", ("exception", "brood.cpp:abort"), -signal.SIGABRT),
        ("late_library", ("breakpoint", "brood.cpp:count"), 2),
    ],
    ids=str,
)
def test_a_child_stops_from_its_first_instruction(debug, new_debug, way, stop, status):
    places = [NATIVE.at("on_fork"), NATIVE.at("count")]
    children = Children(debug, new_debug, places, each_stop(where))
    launch(debug, *way.split(), breakpoints=places)

    assert debug.wait_exit() == 0
    assert [stops for _, stops in children.that_stopped()] == [[stop]]
    assert debug.output() == f"status {status}\n"


@one_backend
@pytest.mark.parametrize("python", ["3.11", "free-threaded"])
def test_python_goes_on_stopping_after_a_stop_inside_the_fork(debug, new_debug, python):
    debug.defaults["python"] = toolchain.interpreter(python)
    places = [NATIVE.at("on_fork"), BROOD.at("work")]
    children = Children(debug, new_debug, places, each_stop(lambda child: child.stop.where))
    launch(debug, "handler", breakpoints=places)

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [("fork", ["brood.cpp:on_fork", "brood.py:work"])]


@one_backend
@pytest.mark.parametrize("is_slow", [False, True])
def test_hits_before_the_session_count_and_log_to_the_parent(debug, new_debug, is_slow):
    debug.is_slow = is_slow
    places = [
        Breakpoint(BROOD.at("work"), "turn", hits="%2"),
        Breakpoint(BROOD.at("work"), "turn < 2", log="{turn}"),
    ]
    children = Children(debug, new_debug, places, each_stop(lambda child: child.evaluate("turn")))
    launch(debug, "turns", breakpoints=places)

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [("fork", ["2", "4"])]
    assert debug.output("console").split() == ["0", "1"]


@one_backend
def test_a_breakpoint_that_is_set_later_reaches_each_child(debug, new_debug, new_gate):
    gate, places = new_gate(), [BROOD.at("work")]
    children = Children(debug, new_debug, places, each_stop(lambda child: child.evaluate("turn")))
    launch(debug, "waiting", gate, "2")
    all_waiting(debug, 2)

    debug.set_breakpoints(BROOD, *places)
    for _ in range(2):
        gate.release()

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [("fork", ["7"])] * 2


@one_backend
def test_a_native_breakpoint_that_is_set_later_wakes_no_child(new_debug, new_gate, tmp_path):
    debug, gate = new_debug(env={"XDG_CACHE_HOME": str(tmp_path)}), new_gate()
    launch(debug, "waiting_with_library", gate, "2")
    all_waiting(debug, 2)

    assert debug.set_breakpoints(NATIVE, NATIVE.at("count"))[0]["verified"]
    for _ in range(2):
        gate.release()

    assert debug.wait_exit() == 0
    assert not debug.client.child_sessions


@one_backend
def test_a_child_without_a_debugger_caches_no_guess_at_a_line(new_debug, tmp_path):
    def decline(arguments):
        raise RuntimeError("no")

    debug = new_debug(env={"XDG_CACHE_HOME": str(tmp_path)})
    debug.client.hooks["startDebugging"] = decline
    debug.launch(BROOD, "late_library", library(NATIVE, toolchain.GCC_O2), breakpoints=[NATIVE.at("count")])

    assert debug.wait_exit() == 0
    assert debug.output() == "status 2\n"
    assert not [file for file in tmp_path.glob("dap-proxy/*/*.json") if "brood.cpp" in file.read_text()]


def test_a_child_that_lives_on_gets_a_session_and_can_be_paused(new_debug, new_gate):
    debug = new_debug(env=IDLE_SESSIONS)
    gate, children = new_gate(), Children(debug, new_debug)
    launch(debug, "waiting", gate, "1")

    _, child = children.next()
    child.pause()
    assert child.places()[0] == "brood.py:wait"
    gate.release()
    assert child.finish() == 0
    assert debug.wait_exit() == 0
    assert debug.output() == "waiting\nstatus 0\n"


@one_backend
def test_many_children_are_listed_as_threads_and_take_no_descriptors(debug, new_debug, new_gate):
    gate, children, count = new_gate(), Children(debug, new_debug), 40
    launch(debug, "waiting", gate, str(count))
    all_waiting(debug, count)
    debug.client.wait(lambda: len(debug.client.events("thread")) > count, "the threads")
    assert len(os.listdir(f"/proc/{debug.client.process.pid}/fd")) < 2 * count

    pid = next(tid for tid, name in debug.threads().items() if name == f"fork [child process {tid}]")
    debug.client.request("pause", {"threadId": pid})
    _, child = children.next()
    assert (child.wait_stop().reason, child.pid, child.places()[0]) == ("pause", pid, "brood.py:wait")
    assert pid not in debug.threads()
    for _ in range(count):
        gate.release()
    assert child.finish() == 0
    assert debug.wait_exit() == 0


@one_backend
@pytest.mark.parametrize(
    ("way", "output"), [("suspended", "status True 0\n"), ("replaced", "TracerPid:\t0\n")]
)
def test_a_child_behaves_as_if_untraced(debug, way, output):
    launch(debug, way, breakpoints=[BROOD.at("work")])

    assert debug.wait_exit() == 0
    assert debug.output() == output


@one_backend
@pytest.mark.parametrize("env", [{}, pytest.param(IDLE_SESSIONS, marks=pytest.mark.full)], ids=str)
def test_a_suspended_child_stays_so_and_then_has_the_latest_breakpoints(new_debug, new_gate, env):
    debug, gate, places = new_debug(env=env), new_gate(), [BROOD.at("work")]
    children = Children(debug, new_debug, places, each_stop(lambda child: child.evaluate("turn")))
    launch(debug, "suspended_for_long", gate)
    debug.wait_output("suspended")

    debug.set_breakpoints(BROOD, *places)
    debug.client.wait_event("thread", lambda event: event["threadId"] != debug.pid)
    gate.release()

    assert debug.wait_exit() == 0
    assert debug.output() == "suspended\ncontinued False\nstatus 0\n"
    assert children.that_stopped() == [("fork", ["7"])]


@pytest.mark.parametrize("how", ["read", pytest.param("pause", marks=pytest.mark.full)])
def test_a_signal_during_the_handover_ends_a_wait(debug, new_debug, how):
    launch(debug, "orphan_blocked", how)
    configuration = debug.client.wait(lambda: debug.client.child_sessions, "a session")[0]["configuration"]
    child = new_debug()
    child.initialize()
    child.client.request("attach", configuration)

    os.kill(configuration["processId"], signal.SIGUSR1)
    child.configure()

    assert child.wait_exit() == 7


def test_a_signal_ends_the_wait_of_a_thread_that_has_been_borrowed(debug):
    launch(debug, "blocked", "read")
    debug.wait_output("blocked")
    wait_for(
        lambda: Path(f"/proc/{debug.pid}/syscall").read_text().startswith(f"{Syscall.READ:d} "), "the read"
    )
    debug.pause()
    assert debug.evaluate("how", "blocked") == "'read'"

    os.kill(debug.pid, signal.SIGUSR1)

    assert debug.finish() == 7


@one_backend
@pytest.mark.parametrize("how", ["setuid", pytest.param("prctl", marks=pytest.mark.full)])
def test_a_child_gets_its_session_before_it_shuts_debuggers_out(debug, new_debug, how):
    children = Children(debug, new_debug, [BROOD.at("work")], each_stop(lambda child: child.stop.where))
    launch(debug, "closed", how, breakpoints=[BROOD.at("work")])

    assert debug.wait_exit() == 0
    assert debug.output() == "status 0\n"
    assert children.all() == [("fork", ["brood.py:work"])]


def test_the_end_of_a_child_disturbs_no_other_threads_fork(debug):
    launch(debug, "from_threads")

    assert debug.wait_exit() == 0
    assert debug.output().split() == ["status", *"0" * 16]


@one_backend
def test_a_child_that_is_killed_as_it_starts_a_thread_ends(debug):
    launch(debug, "killed")

    assert debug.wait_exit() == 0
    assert debug.output() == "status 9\n"


@one_backend
def test_an_interpreter_that_starts_as_its_parent_exits_is_debugged(debug, new_debug):
    places = [Breakpoint(BROOD.at("work"), "turn == 3")]
    children = Children(debug, new_debug, places, each_stop(lambda child: child.evaluate("turn")))
    launch(debug, "abandoned", breakpoints=places)

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [("fork", ["3"])]


@one_backend
def test_a_child_whose_session_never_attaches_runs_on(debug, new_debug):
    def start_without_debugger(arguments):
        broken = new_debug()
        broken.initialize()
        broken.client.send("attach", {**arguments["configuration"], "miDebuggerPath": "/bin/false"})

    debug.client.hooks["startDebugging"] = start_without_debugger
    launch(debug, "native", "0", breakpoints=[NATIVE.at("count")])

    assert debug.wait_exit() == 0
    assert debug.output() == "status 2\n"


@one_backend
@pytest.mark.parametrize("ending", ["disconnect", "kill", "kill at a breakpoint"])
def test_the_children_of_an_attached_program_outlive_the_session(debug, new_gate, tmp_path, ending):
    start, gate, output = new_gate(), new_gate(), tmp_path / "output"
    code = (
        "import ctypes, os, sys; start, gate = (os.open(it, 0) for it in sys.argv[2:]); "
        "count = ctypes.CDLL(sys.argv[1]).fork_and_wait; print('ready', flush=True); os.read(start, 1)\n"
        "if not os.fork(): print('waiting', flush=True); os.read(gate, 1); os._exit(count(0))\n"
        "print(os.waitstatus_to_exitcode(os.wait()[1]))"
    )
    with output.open("w") as file:
        process = subprocess.Popen([toolchain.PYTHON, "-c", code, library(NATIVE), start, gate], stdout=file)
    try:
        wait_for(lambda: "ready" in output.read_text(), "the program")
        debug.start("attach", debug.configuration(python=None, processId=process.pid), [NATIVE.at("count")])
        start.release()
        wait_for(lambda: "waiting" in output.read_text(), "the child")
        if ending == "kill at a breakpoint":
            gate.release()
            debug.client.wait(lambda: debug.client.child_sessions, "the hit")
        if ending != "disconnect":
            debug.client.process.kill()
        else:
            debug.client.request("disconnect")
        debug.client.wait_event("terminated")
        gate.release()

        assert process.wait(TIMEOUT) == 0
        assert output.read_text() == "ready\nwaiting\n2\n"
    finally:
        process.kill()
        process.wait()
