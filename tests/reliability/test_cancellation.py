"""A request that ends another may come before that one has begun."""

import pytest

from tests.harness.markers import Source

CORE = Source("core/core.cpp")
CODE = "import core, time\ndef main():\n    breakpoint()\n    print(core.compute(1))\nmain()"


def evaluate(debug, expression, frame=None):
    arguments = {"expression": expression, "frameId": debug.frame(frame).id, "context": "repl"}
    return debug.client.send("evaluate", arguments)


@pytest.mark.parametrize("second", ["cancel", "continue"])
@pytest.mark.parametrize(
    ("is_native", "expression", "frame"),
    [(False, "time.sleep(600)", "main"), (True, "time.sleep(600)", "main"), (True, "(int)sleep(600)", None)],
)
def test_right_after_an_evaluation(debug, core, is_native, expression, frame, second):
    debug.launch(code=CODE, path=core, breakpoints=[CORE.at("compute_call")] * is_native)
    debug.wait_stop()
    if is_native:
        debug.resume()

    seq = evaluate(debug, expression, frame)
    debug.client.send(second, {"requestId": seq} if second == "cancel" else {"threadId": debug.stop.thread})

    assert not debug.client.response(seq)["success"]
    assert (debug.finish() if second == "cancel" else debug.wait_exit()) == 0
    assert debug.output().strip().isdigit()


def test_a_call_in_a_console_command(debug, core):
    debug.launch(code=CODE.replace("breakpoint()", "pass"), path=core, breakpoints=[CORE.at("compute_call")])
    debug.wait_stop()

    seq = evaluate(debug, '-exec call ((int)puts("started"), (int)sleep(600))')
    debug.wait_output("started")
    debug.client.request("cancel", {"requestId": seq})

    debug.client.response(seq)
    assert debug.locals()["n"] == "1"
    assert debug.finish() == 0
