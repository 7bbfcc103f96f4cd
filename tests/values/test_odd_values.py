"""Values that are easy to read or to set wrongly, and evaluations that involve other threads."""

import pytest

from tests.harness import bindings, toolchain
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source

ODD_VALUES = Source("values/odd_values.cpp")
AWKWARD = Source("values/awkward.py")
VISITS = Source("breakpoints/visits.cpp")


def test_odd_values_are_read_and_set_exactly(debug):
    debug.run_to(ODD_VALUES.at("values"), AWKWARD, "native", library(ODD_VALUES))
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
    assert debug.resume().where == "odd_values.cpp:operator"
    assert debug.finish() == 0
    assert debug.output() == "61\n"


@pytest.mark.backend("gdb")
def test_long_containers_are_whole_and_an_evaluation_may_start_a_thread(debug):
    debug.run_to(AWKWARD.at("containers"), AWKWARD, "containers")
    variables = debug.variables()

    assert list(debug.children(variables["recent"]))[::199] == ["1", "0"]
    more = debug.children(variables["numbers"])["[more]"]
    assert list(debug.values(more).values()) == [str(number) for number in range(1000, 1500)]
    assert debug.evaluate("threading.Thread(target=int).start()") == "None"


@pytest.mark.backend("gdb")
def test_a_refused_evaluation_does_not_run_later(debug, new_gate):
    take, give = new_gate(), new_gate()
    debug.run_to(AWKWARD.at("gil_taken"), AWKWARD, "gil_taken", take, give)
    frame = debug.frame().id
    assert debug.evaluate("log") == "[]"
    take.release()
    debug.wait_output("taken")

    arguments = {"expression": "log.append(1)", "frameId": frame, "context": "watch"}
    assert "another thread holds the GIL" in debug.client.refusal("evaluate", arguments)
    give.release()

    assert debug.finish() == 0
    assert debug.output() == "taken\n[]\n"


@pytest.mark.backend("gdb")
def test_named_variables_are_paged_and_columns_count_utf_16(debug):
    call(debug, library(VISITS), "visits()", VISITS.at("visit"))
    debug.wait_stop()
    scope, text = debug.scopes()["Locals"], 'len("😀😀"+os.pa)'

    assert list(debug.children(scope, start=1, count=2)) == ["name", "pointer"]
    arguments = {"text": text, "column": len(text) + 2, "frameId": debug.frame("<module>").id}
    assert "pardir" in [each["label"] for each in debug.client.request("completions", arguments)["targets"]]


@pytest.mark.parametrize("build", [bindings.pybind11, bindings.nanobind])
def test_a_std_function_shows_the_python_callable_in_it(debug, build):
    path = build(toolchain.GCC).path
    debug.run_to(bindings.SHAPES.at("apply_call"), Source("bindings/functions.py"), "module", path=path)

    assert debug.variables()["callback"]["value"].startswith("calls <function increment")
