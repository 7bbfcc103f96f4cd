"""Steps while something else runs: an evaluation, a thread, a signal handler or a collection."""

import os
import signal

import pytest

from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

ODD_VALUES = Source("values/odd_values.cpp")
AWKWARD = Source("values/awkward.py")
VISITS = Source("breakpoints/visits.cpp")
BYSTANDER = Source("steps/bystander.py")


def test_a_step_neither_trips_over_an_evaluation_nor_spoils_a_log_message(debug):
    log = Breakpoint(ODD_VALUES.at("after"), log="logged {twice(4)}")
    debug.launch(AWKWARD, "native", library(ODD_VALUES), breakpoints=[ODD_VALUES.at("values"), log])
    top = debug.wait_stop().frame

    hover = debug.client.send("evaluate", {"expression": "flags", "frameId": top.id, "context": "hover"})
    stop = debug.step_in()

    debug.client.response(hover)
    assert (stop.reason, stop.where) == ("step", "odd_values.cpp:after")
    assert "logged 8\n" in debug.output("console")


@pytest.mark.backend("gdb")
def test_another_python_thread_can_be_stepped(debug):
    debug.run_to(BYSTANDER.at("bystander"), BYSTANDER, "bystander")
    [spinner] = [number for number, name in debug.threads().items() if name == "spinner"]

    debug.client.request("next", {"threadId": spinner})

    stop = debug.wait_stop()
    assert (stop.reason, stop.thread) == ("step", spinner)


def test_step_into_passes_the_handler_of_a_signal_that_came_at_the_stop(debug):
    call(debug, library(VISITS), "with_handler()", VISITS.at("handled"))
    debug.wait_stop()

    os.kill(debug.pid, signal.SIGUSR1)

    assert debug.step_in().where == "visits.cpp:twice"
    assert debug.evaluate("sink") == str(signal.SIGUSR1.value)
    assert debug.finish() == 0


def test_step_into_passes_what_a_garbage_collection_calls(debug, tmp_path):
    script = tmp_path / "collects.py"
    script.write_text(
        f"import ctypes, gc\nlibrary = ctypes.PyDLL({str(library(VISITS))!r})\n"
        "library.on_collection.argtypes = [ctypes.py_object] * 2\n"
        "gc.callbacks.append(library.on_collection)\n"
        "gc.collect(), library.visits()  # @collect\n"
    )
    debug.run_to(Source(script).at("collect"), script)

    assert debug.step_in().frame.name == "visits"
