"""Python at a native stop: where it runs, where it refuses, and how it is ended."""

import pytest

from tests.harness import toolchain, views
from tests.harness.story import Breakpoint
from tests.harness.views import PROBE, STOPS, refusal


@pytest.mark.parametrize("seconds", ["0.1", pytest.param("3", marks=pytest.mark.full)])
def test_python_runs_with_the_gil_held_or_released(debug, seconds):
    stops = [PROBE.at("hogged"), PROBE.at("released"), STOPS.at("python_stop")]
    debug.launch(STOPS, "states", seconds, path=views.probe(), breakpoints=stops)
    looks = []

    for total in (1, 2, 3):
        debug.resume() if debug.stop else debug.wait_stop()
        assert debug.evaluate("total", "states", "hover") == str(total)
        assert debug.evaluate("list(model.weights.keys())", "states") == "['bias']"
        request = {"frameId": debug.frame("states").id, "text": "model.wei", "column": 10}
        assert [each["label"] for each in debug.client.request("completions", request)["targets"]] == [
            "weights"
        ]
        looks.append(debug.values(debug.variables("states")["model"]))
        if total == 1:
            debug.evaluate("for _ in 'a': total += 1", "states", "repl")
        else:
            assert debug.set_variable("total", "total + 1", "states") == str(total + 1)

    assert [look["weights"] for look in looks] == ["{'bias': [1, 2]}"] * 3
    assert list(looks[0]) == list(looks[1]) == list(looks[2])
    assert debug.finish() == 0
    assert debug.output() == "4 {'bias': [1, 2]}\n"


def test_memory_stands_in_where_python_cannot_run(debug):
    stops = [PROBE.at(name) for name in ("beside_holder", "hold", "allocate")]
    debug.launch(STOPS, "unsafe", path=views.probe(), breakpoints=stops)

    def check(reason, native):
        assert reason in refusal(debug, "1 + 1", "unsafe")
        assert reason in refusal(debug, "py 1 + 1", native)
        shown = debug.variables("unsafe")
        assert reason in shown["[read from memory]"]["value"]
        assert debug.values(shown["model"]) == {"weights": "{'bias': [1, 2]}"}
        assert debug.evaluate("model", "unsafe", "hover").startswith("<Model object")
        assert "<Model object" in debug.locals(native)["item"]

    debug.wait_stop()
    check("another thread holds the GIL", "wait_for_holder")
    debug.resume()
    check("garbage collection", "hold")
    debug.resume()
    debug.set_function_breakpoints(Breakpoint("calloc"))
    debug.resume()
    check("memory allocator", "allocate")
    debug.set_function_breakpoints()
    assert debug.resume().where == "probe.cpp:fault"
    check("crashed", "fault")
    assert debug.values(debug.variables()["item"])["weights"] == "{'bias': [1, 2]}"


RUNAWAYS = ["while True: pass", "lock.acquire()", "__import__('time').sleep(600)", "probe.spin()"]


def cancel(debug, expression):
    """Cancels once the expression is under way."""
    mark = f"started {len(debug.output())}"
    arguments = {"frameId": debug.frame("runaway").id, "context": "repl"}
    text = f"print({mark!r}, flush=True)\n{expression}"
    seq = debug.client.send("evaluate", {**arguments, "expression": text})
    debug.wait_output(mark)
    debug.client.request("cancel", {"requestId": seq})
    return debug.client.response(seq)


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(each, marks=pytest.mark.full) for each in toolchain.VERSIONS)]
)
def test_evaluations_that_go_wrong_leave_either_stop_usable(debug, version):
    python = toolchain.interpreter(version) if version else toolchain.PYTHON
    stops = [PROBE.at("hold"), STOPS.at("survived"), STOPS.at("helper")]
    debug.launch(STOPS, "runaway", path=views.probe(python), breakpoints=stops, python=python)

    for where in ("probe.cpp:hold", "stops.py:survived"):
        assert (debug.resume() if debug.stop else debug.wait_stop()).where == where
        assert debug.evaluate("helper(), probe.hold(1)", "runaway") == "(11, None)"
        assert "SIGSEGV" in refusal(debug, "probe.fault(1)", "runaway")
        for expression in RUNAWAYS:
            assert cancel(debug, expression).get("message") == "cancelled", expression
            assert debug.evaluate("model", "runaway") == "Model(bias)", expression

    assert debug.finish() == 0
    assert debug.output().endswith("survived\n")


@pytest.mark.full
def test_time_limits(debug):
    debug.run_to(PROBE.at("hold"), STOPS, "endless", path=views.probe())

    assert debug.locals()["item"].startswith("<Endless object at")
    assert "ended after 5 seconds" in refusal(debug, "py repr(item)", context="watch")
    assert debug.evaluate("py count + 1") == "4"
    assert debug.finish() == 0
    assert debug.output() == "survived\n"
