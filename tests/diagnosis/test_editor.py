"""The diagnosis at Pause and at a crash, and the sessions of a job's processes."""

import pytest

from dap_proxy.arch import cpu
from tests.harness import hangs, toolchain
from tests.harness.children import Children, each_stop
from tests.harness.hangs import JOBS, report_when, running, threads
from tests.harness.markers import Source
from tests.harness.toolchain import PYTHON
from tests.harness.trouble import exception_info


def test_pause_names_a_deadlock(debug):
    debug.launch(JOBS, "join_with_gil", env=hangs.environment())
    report_when(lambda it: it["findings"], debug.pid)
    debug.pause()
    debug.wait_output("Deadlock: MainThread and", "console")


def test_the_variables_that_an_editor_reads_at_once_do_not_hide_a_deadlock(debug):
    debug.launch(Source("editors/stuck_workers.py"), subProcess=False)
    report_when(lambda it: len(it["findings"]) == 3, debug.pid)
    debug.pause()
    assert debug.locals().keys() == {"lock", "started"}
    debug.wait_output("Deadlock: MainThread waits for itself.", "console")


def test_pause_names_a_thread_that_spins_with_the_gil(debug):
    debug.launch(JOBS, "spin_with_gil", env=hangs.environment())
    report_when(hangs.wants_gil, debug.pid)
    assert debug.pause().reason == "pause"
    debug.wait_output("MainThread spins with the GIL", "console")


def shown(debug):
    frames = debug.client.request("stackTrace", {"threadId": debug.stop.thread})["stackFrames"]
    return [frame["name"] for frame in frames if frame.get("presentationHint") != "subtle"]


@pytest.mark.parametrize(
    ("case", "text", "frames"),
    [
        ("without_gil", "allocate_without_gil called", ["libpython", "allocate_without_gil"]),
        (
            "late_caller",
            "asked for the GIL while the interpreter was finalizing",
            ["pthread_exit [libc.so.6]", "PyGILState_Ensure [", "~CallsPythonAtItsEnd"],
        ),
        ("without_gil_through_ctypes", "PyErr_SetString without the GIL: no thread holds it", []),
        ("freed", "`victim` in freed points to what was a list", []),
        (
            "freed_in_native_code",
            f"Register {cpu.ARGUMENTS[0]} points to what was a bytes",
            ["crash_on", "use_after_free"],
        ),
        ("null_table", "", ["std::map::size [libstuck.so]", "look_up", "null_table"]),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_crash_shows_its_cause(debug, case, text, frames):
    debug.launch(JOBS, case, env=hangs.environment())
    debug.wait_stop()
    explanation = exception_info(debug)["description"].partition("\n")[2]
    assert text in explanation and bool(text) == bool(explanation)
    names = shown(debug)
    remaining = iter(names)
    assert all(any(wanted in name for name in remaining) for wanted in frames), names
    assert not any("abort" in name or "raise" in name for name in names)


def test_a_crash_in_a_wheel_shows_the_wrapper_and_its_method(debug, tmp_path):
    interface = Source("hangs/shapes.i")
    installed = tmp_path / "site-packages"
    installed.mkdir()
    for folder in toolchain.swig_extension("shapes", interface):
        for file in (*folder.glob("*.py"), *folder.glob("*.so")):
            (installed / file.name).write_bytes(file.read_bytes())
    toolchain.run("strip", "--strip-debug", installed / "_shapes.so")
    debug.launch(JOBS, "orphan", path=[installed])
    debug.wait_stop()
    assert shown(debug)[:4] == ["Ring::area [_shapes.so]", "_wrap_Ring_area [_shapes.so]", "area", "orphan"]


@pytest.mark.backend("gdb")
def test_a_crash_inside_a_bindings_template_shows_its_library(debug, tmp_path):
    installed = tmp_path / "libstuck.so"
    toolchain.run("strip", "--strip-debug", hangs.environment()["STUCK_LIBRARY"], "-o", installed)
    debug.launch(JOBS, "in_binding", env={"STUCK_LIBRARY": str(installed)})
    debug.wait_stop()
    assert shown(debug)[0] == "pybind11::dispatch [libstuck.so]"


@pytest.mark.backend("gdb")
def test_only_the_chosen_ranks_get_sessions(debug, new_debug):
    children = Children(debug, new_debug, story=each_stop(repr))
    debug.launch(JOBS, "launch_ranks", ranks=[1, 3], exceptions=["uncaught"])
    assert debug.wait_exit() == 0
    assert sorted(name for name, _ in children.all()) == ["rank 1", "rank 3"]


@pytest.mark.backend("gdb")
def test_an_attach_offers_the_children_that_exist(debug, new_debug):
    children = Children(debug, new_debug)
    with running(PYTHON, JOBS, "child_in_shell") as process:
        report = report_when(
            lambda it: ["rest", "<module>"] in map(hangs.own_frames, threads(it)), process.pid
        )
        debug.start("attach", debug.configuration(python=None, processId=process.pid))
        name, child = children.next()
        assert (name, child.pid) == ("jobs.py", report["processes"][-1]["pid"])
        child.pause()
        assert child.places()[0] == "jobs.py:rest" and len(child.threads()) == 1


def test_an_attach_adds_no_thread_and_evaluates_without_threading(debug):
    code = "import os, sys; seen = 'threading' in sys.modules; print(flush=True); os.read(0, 1)"
    with running(PYTHON, "-S", "-c", code) as process:
        process.stdout.readline()
        debug.start("attach", debug.configuration(python=None, processId=process.pid))
        debug.pause()
        assert debug.evaluate("(seen, len('abc'))", "<module>") == "(False, 3)"
        assert debug.threads() == {process.pid: "MainThread"}
