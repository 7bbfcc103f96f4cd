"""The debugger keeps none of the program's objects alive."""

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

LIFETIMES = Source("transparency/lifetimes.py")


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_a_condition_keeps_no_object_alive(debug, python):
    never = Breakpoint(LIFETIMES.at("lifetime"), "noisy is None")
    debug.launch(LIFETIMES, "lifetime", python=toolchain.interpreter(python), breakpoints=[never])

    assert debug.wait_exit() == 0
    assert debug.output() == "made\nfreed\ndeleted\n"


@pytest.mark.backend("gdb")
@each_engine
def test_a_return_value_that_was_shown_is_let_go(debug, python):
    debug.run_to(LIFETIMES.at("make"), LIFETIMES, "returned", python=toolchain.interpreter(python))
    debug.step_over()

    assert any(name.startswith("(return)") for name in debug.locals())
    assert debug.finish() == 0
    assert debug.output() == "freed\ndeleted\n"
