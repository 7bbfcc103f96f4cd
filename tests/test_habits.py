"""Ordinary things that a program or its author does, and that get in the way of Python's debugger."""

import os
import signal

import pytest

from tests.harness import toolchain
from tests.harness.markers import Place, Source

HABITS = Source("edges/habits.py")
TWIN_A, TWIN_B = Source("edges/twin_a.py"), Source("edges/twin_b.py")

pytestmark = pytest.mark.backend("gdb")


@pytest.fixture(
    params=[
        "3.11",
        "3.12",
        *(pytest.param(each, marks=pytest.mark.full) for each in ("3.10", "3.13", "3.15")),
    ]
)
def python(request):
    return toolchain.interpreter(request.param)


def test_mocks_do_not_reach_the_debugger(debug, python):
    debug.launch(HABITS, "mocks", python=python)
    debug.wait_stop()
    debug.set_breakpoints(TWIN_B, TWIN_B.at("other"))

    assert debug.step_over().where == "habits.py:mocked"
    assert debug.step_in().where == "twin_a.py:forward"
    assert debug.locals() == {"number": "1"}
    assert debug.finish() == 0
    assert debug.output() == "[0, 0, 0, 0, 0, 0]\n"


def test_debugging_outlasts_closerange(debug):
    debug.run_to(HABITS.at("closed"), HABITS, "close_range")

    assert debug.finish() == 0
    assert debug.output() == "3\n"


def test_the_agent_keeps_off_a_descriptor_that_the_program_has_taken(debug):
    debug.launch(HABITS, "close_each", breakpoints=[HABITS.at("replaced")])

    assert debug.wait_exit() == 0
    assert debug.output() == "b'ours'\n"
    assert "closed the debugger's socket" in debug.output("console")


def test_equal_functions_of_two_files_are_told_apart(debug, python):
    debug.launch(HABITS, "twins", python=python, breakpoints=[TWIN_B.at("forward"), TWIN_A.at("other")])

    assert debug.wait_stop().where == "twin_b.py:forward"
    assert debug.resume().where == "twin_a.py:other"


def test_an_atexit_handler_stops(debug, python):
    assert debug.run_to(HABITS.at("bye"), HABITS, "farewell", python=python).where == "habits.py:bye"
    assert debug.finish() == 0


def test_a_low_recursion_limit_leaves_the_debugger_room(debug, python):
    debug.launch(HABITS, "low_limit", python=python)
    debug.wait_stop()

    assert debug.step_over().where == "habits.py:limited"
    assert debug.locals() == {"numbers": "[1]"}
    assert debug.finish() == 0
    assert debug.output() == "[1] 30\n"


def test_a_signal_at_a_stop_waits_and_then_stops_in_its_handler(debug, python):
    debug.launch(HABITS, "handler", python=python, breakpoints=[HABITS.at("armed"), HABITS.at("handled")])
    debug.wait_stop()

    os.kill(debug.pid, signal.SIGUSR1)

    assert debug.evaluate("sum(range(100_000))") == "4999950000"
    assert debug.output() == ""
    assert debug.resume().where == "habits.py:handled"
    assert debug.finish() == 0
    assert debug.output() == "handled\narmed\n"


def test_a_return_value_that_was_shown_is_let_go(debug, python):
    debug.run_to(HABITS.at("make"), HABITS, "returned", python=python)
    debug.step_over()

    assert any(name.startswith("(return)") for name in debug.locals())
    assert debug.finish() == 0
    assert debug.output() == "freed\ndeleted\n"


def test_steps_and_function_breakpoints_in_generators(debug, python):
    breakpoints = ["one_line", HABITS.at("plain"), HABITS.at("await")]
    debug.launch(HABITS, "generators", python=python, breakpoints=breakpoints)

    assert debug.wait_stop().frame.name == "one_line"
    assert debug.resume().where == "habits.py:plain"
    assert debug.step_out().where == "habits.py:consumed"
    assert debug.resume().where == "habits.py:await"
    assert debug.step_over().where == "habits.py:awaited"


def test_a_tracer_of_the_programs_own_is_reported_and_given_back(debug):
    python = toolchain.interpreter("3.11")
    debug.launch(HABITS, "own_tracer", python=python, breakpoints=[TWIN_A.at("other")])
    debug.wait_stop()

    changed = debug.client.wait_event("breakpoint", where=lambda body: not body["breakpoint"]["verified"])
    assert "--no-cov" in changed["breakpoint"]["message"]
    assert "--no-cov" in debug.output("console")
    assert debug.step_over().where == "habits.py:stepped"
    debug.resume()
    assert debug.finish() == 0
    assert debug.output() == "stepped\nTrue\n"


def test_a_file_that_is_edited_keeps_its_breakpoints_and_doubts_new_ones(debug, tmp_path):
    script = tmp_path / "loop.py"
    script.write_text("for turn in range(2):\n    first = turn\n    second = turn\n")
    source, first = Source(script), Place(script, 2)
    debug.run_to(first, script)

    script.write_text(script.read_text() + "def half(\n")
    debug.set_breakpoints(TWIN_A, TWIN_A.at("other"))
    assert debug.resume().frame.place == first

    script.write_text("# A new line\n" * 2 + "pass\n")
    os.utime(script, (2**32, 2**32))
    [moved] = debug.set_breakpoints(source, Place(script, 3))
    assert "saved after the program had started" in moved["message"]


def test_threads_are_empty_without_debugging(debug, new_gate):
    debug.launch(code=f"open({os.fspath(new_gate())!r}).read(1)", noDebug=True)

    assert debug.threads() == {}
