"""Cases where a debugger easily shows a wrong value, changes the program or loses a breakpoint."""

import os
import signal

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

EDGES = Source("edges/edges.cpp")
CASES = Source("edges/cases.py")

one_backend = pytest.mark.backend("gdb")
both_engines = pytest.mark.parametrize("python", ["3.11", "3.12"])


@pytest.fixture
def library():
    return toolchain.extension("edges", EDGES) / "edges.so"


def test_odd_values_are_read_and_set_exactly(debug, library):
    debug.run_to(EDGES.at("values"), CASES, "native", library)
    variables = debug.variables()

    assert variables["wide"]["value"] == str(2**100)
    assert list(debug.children(variables["raw"])) == ["[0]", "[1]", "[2]", "[3]"]
    assert debug.values(variables["derived"]) == {"Base::count": "1", "count": "2"}
    assert [debug.evaluate(f"{name} + 0") for name in ("plus", "minus")] == ["43", "45"]
    targets = [variables[name]["value"] for name in ("pointed", "adder", "none")]
    assert targets == ["calls twice", "calls Adder", "empty"]

    debug.children(variables["flags"])
    flags = variables["flags"]["variablesReference"]
    debug.client.request("setVariable", {"variablesReference": flags, "name": "middle", "value": "7"})
    assert debug.values(debug.variables()["flags"]) == {"low": "1", "middle": "7", "high": "3"}

    debug.set_variable("shadowed", "50")
    assert debug.evaluate("twice(index++)", context="repl") == "0"
    assert debug.locals()["index"] == "1"

    debug.set_function_breakpoints("Adder::operator()")
    assert debug.resume().where == "edges.cpp:operator"
    assert debug.finish() == 0
    assert debug.output() == "61\n"


def test_a_step_neither_trips_over_an_evaluation_nor_spoils_a_log_message(debug, library):
    log = Breakpoint(EDGES.at("after"), log="logged {twice(4)}")
    debug.launch(CASES, "native", library, breakpoints=[EDGES.at("values"), log])
    top = debug.wait_stop().frame

    hover = debug.client.send("evaluate", {"expression": "flags", "frameId": top.id, "context": "hover"})
    stop = debug.step_in()

    debug.client.response(hover)
    assert (stop.reason, stop.where) == ("step", "edges.cpp:after")
    assert "logged 8\n" in debug.output("console")


@one_backend
def test_every_threads_uncaught_exception_stops(debug):
    debug.launch(CASES, "failing_threads", exceptions=["uncaught"])

    stops = [debug.wait_stop(), debug.resume(), debug.resume()]

    assert [stop.event["description"] for stop in stops] == ["0", "1", "2"]


@one_backend
def test_another_python_thread_can_be_stepped(debug):
    debug.run_to(CASES.at("bystander"), CASES, "bystander")
    [spinner] = [number for number, name in debug.threads().items() if name == "spinner"]

    debug.client.request("next", {"threadId": spinner})

    stop = debug.wait_stop()
    assert (stop.reason, stop.thread) == ("step", spinner)


@one_backend
def test_long_containers_are_whole_and_an_evaluation_may_start_a_thread(debug):
    debug.run_to(CASES.at("containers"), CASES, "containers")
    variables = debug.variables()

    assert list(debug.children(variables["recent"]))[::199] == ["1", "0"]
    more = debug.children(variables["numbers"])["[more]"]
    assert list(debug.values(more).values()) == [str(number) for number in range(1000, 1500)]
    assert debug.evaluate("threading.Thread(target=int).start()") == "None"


@one_backend
@both_engines
def test_breakpoints_outlast_a_signal_handler_that_raises_at_a_stop(debug, python):
    breakpoints = [CASES.at("before_alarm"), CASES.at("after_alarm")]
    debug.launch(CASES, "alarm", python=toolchain.interpreter(python), breakpoints=breakpoints)
    debug.wait_stop()

    os.kill(debug.pid, signal.SIGALRM)

    assert debug.evaluate("sum(range(100_000))") == "4999950000"
    assert debug.resume().where == "cases.py:after_alarm"
    assert debug.output() == "caught\n"


@one_backend
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_every_error_of_a_signal_handler_reaches_the_program(debug, python):
    never = Breakpoint(CASES.at("storm_work"), "abs(number) < 0")
    breakpoints = [never, CASES.at("after_storm")]
    debug.launch(CASES, "storm", python=toolchain.interpreter(python), breakpoints=breakpoints)

    assert debug.wait_stop().where == "cases.py:after_storm"
    assert debug.evaluate("len(raised), caught") == "(500, 500)"


@one_backend
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_breakpoints_outlast_a_recursion_error(debug, python):
    debug.launch(CASES, "bottomless", python=toolchain.interpreter(python), breakpoints=[CASES.at("drowned")])

    assert debug.wait_stop().where == "cases.py:drowned"
    assert debug.resume().where == "cases.py:drowned"
    assert debug.finish() == 0


@one_backend
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_a_condition_keeps_no_object_alive(debug, python):
    never = Breakpoint(CASES.at("lifetime"), "noisy is None")
    debug.launch(CASES, "lifetime", python=toolchain.interpreter(python), breakpoints=[never])

    assert debug.wait_exit() == 0
    assert debug.output() == "made\nfreed\ndeleted\n"


@one_backend
@both_engines
def test_function_breakpoint_on_a_generator(debug, python):
    stop = debug.run_to("produce", CASES, "generator", python=toolchain.interpreter(python))

    assert stop.frame.name == "produce"


@one_backend
def test_a_program_left_running_can_still_print(debug, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    debug.run_to(CASES.at("late"), CASES, "late_output", gate)

    debug.client.request("disconnect", {"terminateDebuggee": False})
    debug.client.hang_up()
    debug.client.process.wait()
    gate.write_text("")

    assert gate.read_text() == "survived"


@one_backend
def test_a_gdb_command_that_reads_more_lines_is_refused(debug, library):
    debug.run_to(EDGES.at("values"), CASES, "native", library)

    assert "source FILE" in debug.client.refusal(
        "evaluate", {"expression": "-exec python", "context": "repl"}
    )
    assert debug.finish() == 0


@one_backend
def test_a_refused_evaluation_does_not_run_later(debug, new_gate):
    take, give = new_gate(), new_gate()
    debug.run_to(CASES.at("gil_taken"), CASES, "gil_taken", take, give)
    frame = debug.frame().id
    assert debug.evaluate("log") == "[]"
    take.release()
    debug.wait_output("taken")

    arguments = {"expression": "log.append(1)", "frameId": frame, "context": "watch"}
    assert "another thread holds the GIL" in debug.client.refusal("evaluate", arguments)
    give.release()

    assert debug.finish() == 0
    assert debug.output() == "taken\n[]\n"
