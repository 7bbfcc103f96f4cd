"""CPython without a GIL, while eight threads are busy."""

import pytest

from tests.harness import toolchain
from tests.harness.client import TIMEOUT
from tests.harness.hangs import report_when, running
from tests.harness.markers import Source

BUSY, NATIVE, CORE = (
    Source("free_threaded/busy.py"),
    Source("free_threaded/parallel.cpp"),
    Source("core/core.cpp"),
)
COLLECT = "__import__('gc').collect() >= 0"

# lldb halts all threads for each event, which takes it long while eight of them compete with it.
pytestmark = pytest.mark.backend("gdb", pytest.param("lldb", marks=pytest.mark.full))


@pytest.fixture
def keys():
    python = toolchain.interpreter("free-threaded")
    built = [
        toolchain.extension(name, source, python=python)
        for name, source in (("parallel", NATIVE), ("core", CORE))
    ]
    return {"python": python, "path": built}


def end(debug, *sources):
    """The workers check their own sums, and the program says whether it has had a GIL."""
    for source in sources:
        debug.set_breakpoints(source)
    assert debug.finish() == 0
    assert debug.output().endswith("GIL: False\n")
    assert debug.output("stderr") == ""


def test_steps_cross_the_boundary(debug, keys):
    debug.run_to(BUSY.at("first"), BUSY, "count", **keys)

    assert debug.step_in().where == "parallel.cpp:once"
    assert debug.places() == ["parallel.cpp:once", "busy.py:first", "busy.py:main"]
    assert debug.step_over().where == "parallel.cpp:once_return"
    assert debug.step_out().where == "busy.py:first"
    assert debug.step_over().where == "busy.py:second"
    assert debug.step_over().where == "busy.py:print"
    assert debug.evaluate("second") == "2"
    assert debug.resume().where == "busy.py:first"
    assert debug.evaluate("turn") == "1"
    end(debug, BUSY)


def test_a_native_stop_can_stop_the_world_for_a_collection_and_for_a_new_breakpoint(debug, keys):
    debug.run_to(NATIVE.at("once_return"), BUSY, "count", **keys)
    names = debug.threads()
    stacks = {tid: debug.stack(tid) for tid in names}

    assert names[debug.pid] == "MainThread [attached]"
    assert debug.evaluate(COLLECT, "count") == "True"
    assert debug.evaluate("turn, type(dict(shared))", "count") == "(0, <class 'dict'>)"
    assert debug.set_breakpoints(BUSY, BUSY.at("print"))[0]["verified"]
    assert {tid: debug.stack(tid) for tid in names} == stacks
    assert debug.resume().where == "busy.py:print"
    end(debug, BUSY, NATIVE)


@pytest.mark.parametrize("marker", ["doubling", "locked"])
def test_evaluation_while_the_others_wait_at_the_breakpoint_or_for_its_lock(debug, keys, marker):
    debug.run_to(NATIVE.at(marker), BUSY, "wait", **keys)

    for _ in range(3):
        assert debug.evaluate(f"{COLLECT} and len(repr(shared.copy())) > 1", "work") == "True"
        assert debug.resume().frame.place == NATIVE.at(marker)
    debug.evaluate("done.append(1)", "work")
    end(debug, NATIVE)


def test_a_python_stop_while_others_wait_at_a_native_breakpoint(debug, keys):
    debug.launch(BUSY, "wait", breakpoints=[BUSY.at("work"), NATIVE.at("doubling")], **keys)
    debug.wait_stop()

    for _ in range(12):
        assert debug.evaluate(f"{COLLECT} and total == 2 * turns - 2", "work") == "True"
        debug.resume()
    debug.evaluate("done.append(1)", "work")
    end(debug, BUSY, NATIVE)


def test_pause_and_a_breakpoint_set_while_running(debug, keys):
    debug.launch(BUSY, "wait", **keys)
    debug.wait_output("busy")
    debug.pause()
    worker = next(tid for tid, name in debug.threads().items() if name.startswith("Worker-3"))

    assert debug.evaluate("number", debug.frame("work", worker)) == "3"
    debug.begin("continue")
    debug.set_breakpoints(BUSY, BUSY.at("work"))
    assert debug.wait_stop().where == "busy.py:work"
    debug.evaluate("done.append(1)")
    end(debug, BUSY)


def test_attach_and_detach(debug, keys):
    with running(keys["python"], BUSY, "wait", env={"PYTHONPATH": str(keys["path"][0])}) as process:
        assert process.stdout.readline() == "busy\n"
        debug.start("attach", debug.configuration(python=None, processId=process.pid), [BUSY.at("work")])

        assert debug.wait_stop().where == "busy.py:work"
        debug.evaluate("done.append(1)")
        debug.client.request("disconnect", {})
        assert process.communicate(timeout=TIMEOUT)[0] == "GIL: False\n"


def test_an_import_turns_the_gil_on(debug, keys):
    debug.run_to(BUSY.at("with_gil"), BUSY, "turn_gil_on", **keys)

    assert debug.step_in().where == "core.cpp:compute"
    assert debug.threads()[debug.pid] == "MainThread [holds the GIL]"
    assert debug.evaluate(COLLECT, "turn_gil_on") == "True"
    assert debug.finish() == 0
    assert debug.output().endswith("41\nGIL: True\n")


def test_a_crash_shows_both_stacks_and_values_from_memory(debug, keys):
    debug.launch(BUSY, "crash", **keys)
    debug.wait_stop()

    assert debug.places() == ["parallel.cpp:crash", "busy.py:crash", "busy.py:main"]
    assert debug.locals("<module>")["workers"].startswith("[<Thread object")


def test_stacks_names_the_attached_thread_that_a_collection_waits_for(keys):
    with running(keys["python"], BUSY, "collect", env={"PYTHONPATH": str(keys["path"][0])}) as process:
        report = report_when(lambda it: "needs Rival to detach" in str(it["findings"]), process.pid)

    (finding,) = report["findings"]
    assert finding["cause"] == "deadlock"
    assert "the world to stop, which needs Rival" in "\n".join(finding["details"])
    assert "Detach before you wait" in finding["remedy"]
