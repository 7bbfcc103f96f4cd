"""The agent sees each pass through a line, once, and a step costs nothing where it cannot end."""

import subprocess

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.engines import each_engine
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

PASSES = Source("steps/passes.py")

pytestmark = [pytest.mark.backend("gdb"), each_engine]


def test_a_loop_passes_its_lines_as_often_as_a_tracer_sees(debug, python):
    python = toolchain.interpreter(python)
    places = [PASSES.at(marker) for marker in ("header", "body", "test", "one_line")]
    logs = [Breakpoint(place, log=str(place.line)) for place in places]
    debug.launch(PASSES, "loops", python=python, breakpoints=logs)

    assert debug.wait_exit() == 0
    logged = [line for line in debug.output(None).splitlines() if line.isdigit()]
    traced = toolchain.undebugged(PASSES, "traced", python=python).split()
    assert logged.count(logs[0].log) == 4
    assert logged == [line for line in traced if line in {each.log for each in logs}]


def test_a_step_ends_with_its_thread(debug, python):
    debug.run_to(PASSES.at("first"), PASSES, "threads", python=toolchain.interpreter(python))
    debug.begin("next")

    assert debug.wait_exit() == 0
    assert debug.output() == "first\nsecond\n"


def test_a_stop_holds_a_thread_that_loops_on_one_line(debug, python):
    debug.run_to(PASSES.at("spinning"), PASSES, "spinning", python=toolchain.interpreter(python))
    # The first sleep gives the other thread the GIL, which it needs to come to its stop.
    debug.evaluate("time.sleep(0.2)", context="repl")

    assert debug.evaluate("-turns[0] + (time.sleep(0.1) or turns[0])", context="repl") == "0"
    assert debug.finish() == 0


def test_step_over_runs_a_comprehension_at_full_speed(debug, python):
    debug.run_to(PASSES.at("between"), PASSES, "comprehensions", python=toolchain.interpreter(python))
    debug.step_over_to(PASSES.at("after"))

    assert debug.finish() == 0
    # A call of the agent in each turn makes it 17 to 60 times slower.
    assert float(debug.output()) < 6


def test_code_with_a_relative_file_name_keeps_its_breakpoints_in_another_folder(debug, python):
    breakpoints = [PASSES.at("moved"), PASSES.at("first")]
    debug.launch(PASSES, "relative", python=toolchain.interpreter(python), breakpoints=breakpoints)
    assert debug.wait_stop().where == "passes.py:moved"
    debug.set_breakpoints(PASSES, PASSES.at("first"))

    assert debug.resume().frame.name == "first"
    assert debug.finish() == 0


def test_children_are_followed_if_subprocess_was_imported_between_two_sessions(debug, new_debug, python):
    command = [toolchain.interpreter(python), PASSES, "late_import"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        try:
            program.stdout.readline()
            attach = debug.configuration(python=None, processId=program.pid)
            debug.start("attach", attach, [PASSES.at("first")])
            debug.client.request("disconnect", {})
            print(file=program.stdin, flush=True)
            program.stdout.readline()
            again = new_debug()
            children = Children(again, new_debug, [PASSES.at("first")], each_stop(lambda it: it.stop.where))
            again.start("attach", attach, [PASSES.at("first")])
            print(file=program.stdin, flush=True)

            assert again.wait_exit() == 0
            assert children.all() == [("passes.py", ["passes.py:first"])]
        finally:
            program.kill()


def test_step_over_leaves_a_comprehension_that_has_a_breakpoint(debug, python):
    program = Source("steps/comprehension.py")
    places = [program.at("list"), program.at("generator")]
    debug.launch(program, python=toolchain.interpreter(python), breakpoints=places)
    debug.wait_stop()

    assert [debug.step_over().where for _ in range(2)] == [
        "comprehension.py:generator",
        "comprehension.py:end",
    ]


def test_a_fork_during_another_threads_stop_loses_no_breakpoint(debug, new_debug, python):
    program = Source("steps/fork_at_stop.py")
    children = Children(debug, new_debug, [program.at("work")], each_stop(lambda child: child.stop.where))
    places = [program.at("parked"), program.at("work")]
    debug.launch(program, python=toolchain.interpreter(python), breakpoints=places)
    assert debug.wait_stop().where == "fork_at_stop.py:parked"

    debug.evaluate("stopped.set()", context="repl")

    assert children.next()[1] == ["fork_at_stop.py:work"]
    assert debug.finish() == 0
