"""The program's signal handlers run as they would without a debugger."""

import os
import signal

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

SIGNAL_HANDLERS = Source("transparency/signal_handlers.py")


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_breakpoints_outlast_a_signal_handler_that_raises_at_a_stop(debug, python):
    breakpoints = [SIGNAL_HANDLERS.at("before_alarm"), SIGNAL_HANDLERS.at("after_alarm")]
    debug.launch(SIGNAL_HANDLERS, "alarm", python=toolchain.interpreter(python), breakpoints=breakpoints)
    debug.wait_stop()

    os.kill(debug.pid, signal.SIGALRM)

    assert debug.evaluate("sum(range(100_000))") == "4999950000"
    assert debug.resume().where == "signal_handlers.py:after_alarm"
    assert debug.output() == "caught\n"


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_every_error_of_a_signal_handler_reaches_the_program(debug, python):
    never = Breakpoint(SIGNAL_HANDLERS.at("storm_work"), "abs(number) < 0")
    breakpoints = [never, SIGNAL_HANDLERS.at("after_storm")]
    debug.launch(SIGNAL_HANDLERS, "storm", python=toolchain.interpreter(python), breakpoints=breakpoints)

    assert debug.wait_stop().where == "signal_handlers.py:after_storm"
    assert debug.evaluate("len(raised), caught") == "(500, 500)"


@pytest.mark.backend("gdb")
@each_engine
def test_a_signal_at_a_stop_waits_and_then_stops_in_its_handler(debug, python):
    debug.launch(
        SIGNAL_HANDLERS,
        "handler",
        python=toolchain.interpreter(python),
        breakpoints=[SIGNAL_HANDLERS.at("armed"), SIGNAL_HANDLERS.at("handled")],
    )
    debug.wait_stop()

    os.kill(debug.pid, signal.SIGUSR1)

    assert debug.evaluate("sum(range(100_000))") == "4999950000"
    assert debug.output() == ""
    assert debug.resume().where == "signal_handlers.py:handled"
    assert debug.finish() == 0
    assert debug.output() == "handled\narmed\n"
