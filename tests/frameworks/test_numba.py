"""Python functions that Numba has compiled."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

pytestmark = pytest.mark.frameworks

PROGRAM = Source("generated/with_numba.py")
KEYS = {
    "python": toolchain.BUILD / "numba/bin/python",
    "env": {"NUMBA_OPT": "0"},
}


def test_breakpoints_steps_locals_and_both_stacks(debug):
    debug.run_to(Breakpoint(PROGRAM.at("square"), "value > 1 and not value > 2"), PROGRAM, **KEYS)

    assert debug.stack()[:2] == ["square with_numba.py:square", "total with_numba.py:add"]
    assert debug.places()[2:] == ["with_numba.py:second"]
    assert (debug.locals()["value"], debug.locals("total")["index"]) == ("2", "2")
    assert debug.step_over().where == "with_numba.py:square_return"
    assert debug.locals()["result"] == "4"
    assert debug.step_out().where == "with_numba.py:add"
    assert debug.finish() == 0


def test_step_into_from_python(debug):
    debug.run_to(PROGRAM.at("second"), PROGRAM, **KEYS)

    assert debug.step_in().where == "with_numba.py:total"
    assert debug.locals()["count"] == "4"


def test_a_breakpoint_says_that_it_needs_debug_information(debug):
    debug.launch(PROGRAM, "bare", breakpoints=[PROGRAM.at("square")], **KEYS)

    assert debug.wait_exit() == 0
    state = debug.client.events("breakpoint")[-1]["breakpoint"]
    assert not state["verified"]
    assert "@njit(debug=True)" in state["message"]
