"""The agent counts each pass through a line once, and keeps a step on its thread."""

import pytest

from tests.harness import toolchain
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
