"""Each Python child process gets a mixed session of its own, or else runs unharmed."""

import os
import signal
import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.client import SERVER
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.processes import wait_gone

CORE = Source("core/core.cpp")
FAMILY = Source("processes/family.py")
XDIST = Source("processes/xdist_case.py")

BOTH = [FAMILY.at("work"), CORE.at("compute_call")]
STOPS = [(["family.py:work"], "20"), (["core.cpp:compute_call", "family.py:work"], "20")]


def look(debug):
    places = debug.places()
    depth = next(at for at, place in enumerate(places) if place.endswith(":work")) + 1
    return places[:depth], debug.evaluate("n")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("way", "name"),
    [
        ("process fork", "Adder"),
        ("run own_environment", "family.py"),
        ("isolated -I", "python"),
        full("isolated -uS", "python"),
        full("isolated -E posix_spawn", "python"),
        full("fork", "fork"),
        full("process spawn", "worker"),
        full("process forkserver", "worker"),
        full("futures", "ForkProcess-1"),
        full("run", "family.py"),
        full("run posix_spawn", "family.py"),
        full("run preexec", "family.py"),
        full("system", "family.py"),
        full("grandchild", "fork"),
    ],
)
def test_breakpoints_of_both_languages_hit_in_the_child(debug, new_debug, core, way, name):
    children = Children(debug, new_debug, BOTH, each_stop(look))
    debug.launch(FAMILY, *way.split(), path=core, breakpoints=BOTH)

    assert debug.wait_exit() == 0
    assert children.that_stopped() == [(name, STOPS)]
    assert "child 41\n" in debug.output()
    assert debug.output("stderr") == ""


@pytest.mark.full
@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14"])
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_children_of_other_interpreters(debug, new_debug, version, method):
    python = toolchain.interpreter(version)
    core = toolchain.extension("core", CORE, python=python)
    children = Children(debug, new_debug, BOTH, each_stop(look))
    debug.launch(FAMILY, "process", method, python=python, path=[core], breakpoints=BOTH)

    assert debug.wait_exit() == 0
    assert [stops for _, stops in children.that_stopped()] == [STOPS]
    assert debug.output("stderr") == ""


@pytest.mark.full
def test_pytest_xdist_workers(debug, new_debug, core, tmp_path):
    places = [XDIST.at("work"), CORE.at("compute_call")]
    children = Children(debug, new_debug, places, each_stop(look, 60))
    options = [
        "-n",
        "2",
        "--dist",
        "each",
        "-p",
        "no:cacheprovider",
        "-c",
        "/dev/null",
        "--rootdir",
        XDIST.path.parent,
    ]
    debug.launch(None, XDIST, *options, module="pytest", cwd=tmp_path, path=core, breakpoints=places)

    assert debug.wait_exit(90) == 0
    stops = [(["xdist_case.py:work"], "20"), (["core.cpp:compute_call", "xdist_case.py:work"], "20")]
    assert children.all() == [("pytest worker", stops)] * 2


def test_a_child_gets_its_session_though_the_parent_ends_at_once(debug, new_debug, core):
    children = Children(debug, new_debug, BOTH, each_stop(look))
    debug.launch(FAMILY, "daemon", path=core, breakpoints=BOTH)

    assert debug.wait_exit() == 0
    assert children.next() == ("fork", STOPS)


@pytest.mark.backend("gdb")
def test_a_child_that_outlives_the_program_can_still_print(debug, core, new_gate, tmp_path):
    gate, mark = new_gate(), tmp_path / "printed"
    debug.launch(FAMILY, "orphan", gate, mark, path=core)
    assert debug.wait_exit() == 0

    gate.release()

    wait_for(mark.exists, "the child go on")


def test_fork_during_a_step_stays_in_the_parent(debug, new_debug, core):
    children = Children(debug, new_debug, [FAMILY.at("work")])
    debug.launch(FAMILY, "fork", path=core, breakpoints=[FAMILY.at("fork"), FAMILY.at("work")])
    debug.wait_stop()

    assert debug.step_in().where == "family.py:forked"
    name, child = children.next()
    assert name == "fork"
    assert child.wait_stop().where == "family.py:work"
    assert child.pid == int(debug.evaluate("pid"))
    assert child.step_in().where == "core.cpp:compute"
    assert child.step_out().where == "family.py:work"
    assert debug.step_over().where == "family.py:reap"
    assert child.finish() == 0
    assert debug.finish() == 0


@pytest.mark.parametrize("why", ["declined", full("unsupported"), full("subProcess")])
@pytest.mark.parametrize("way", ["fork", full("run"), full("isolated -I")])
def test_child_without_a_session_runs_past_the_parents_breakpoints(debug, core, why, way):
    def decline(arguments):
        raise RuntimeError("no")

    if why == "declined":
        debug.client.hooks["startDebugging"] = decline
    debug.initialize(supportsStartDebuggingRequest=why != "unsupported")
    debug.launch(FAMILY, *way.split(), path=core, breakpoints=BOTH, subProcess=why != "subProcess")

    assert debug.wait_exit() == 0
    assert debug.output().startswith("child 41\n")
    assert not debug.client.child_sessions


@pytest.mark.full
def test_children_that_are_not_python_run_untouched(debug, core):
    debug.launch(FAMILY, "foreign", path=core, breakpoints=BOTH)

    assert debug.wait_exit() == 0
    assert debug.output() == "TracerPid:\t0\ndone foreign\n"
    assert not debug.client.child_sessions


@pytest.mark.full
@pytest.mark.parametrize("place", BOTH, ids=str)
def test_child_runs_on_when_its_session_is_closed(debug, new_debug, core, place):
    children = Children(debug, new_debug, [place])
    debug.launch(FAMILY, "fork", path=core, breakpoints=[place])
    _, child = children.next()
    child.wait_stop()
    child.client.request("disconnect", {})

    assert debug.wait_exit() == 0
    assert debug.output() == "child 41\ndone fork\n"


@pytest.mark.full
def test_ending_the_parent_ends_a_stopped_child(debug, new_debug, core):
    children = Children(debug, new_debug, [CORE.at("compute_call")])
    debug.launch(FAMILY, "fork", path=core, breakpoints=[CORE.at("compute_call")])
    _, child = children.next()
    child.wait_stop()
    debug.client.request("terminate")

    child.client.wait_event("terminated")
    assert wait_gone(child.pid)


@pytest.mark.full
def test_run_command_follows_children(backend, core):
    options = ["--backend", backend, "--python", toolchain.PYTHON]
    for place in BOTH:
        options += ["-b", f"{place.path}:{place.line}"]
    command = [*SERVER, "run", *options, FAMILY, "process", "fork"]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(core[0])}, capture_output=True, text=True, timeout=90
    )

    assert done.returncode == 0, done.stderr
    _, in_python, in_native = done.stdout.split(" of Adder [")
    assert f"family.py:{BOTH[0].line}" in in_python
    assert f"core.cpp:{BOTH[1].line}" in in_native
    assert f"family.py:{BOTH[0].line}" in in_native
    assert in_native.endswith("child 41\ndone process\n")


@pytest.mark.full
def test_child_that_dies_while_it_waits_for_its_session(debug, new_debug, core):
    debug.launch(FAMILY, "fork", path=core, breakpoints=BOTH)
    debug.client.wait(lambda: debug.client.child_sessions, "startDebugging")
    configuration = debug.client.child_sessions[0]["configuration"]
    os.kill(configuration["processId"], signal.SIGKILL)
    assert debug.wait_exit() == 1

    late = new_debug()
    late.initialize()
    assert "ended" in late.client.refusal("attach", configuration)
