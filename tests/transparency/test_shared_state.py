"""Debugging goes on when the program changes modules, descriptors, limits or the tracer."""

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Source

TWIN_A = Source("breakpoints/twin_a.py")
TWIN_B = Source("breakpoints/twin_b.py")
SHARED_STATE = Source("transparency/shared_state.py")


@pytest.mark.backend("gdb")
@each_engine
def test_mocks_do_not_reach_the_debugger(debug, python):
    debug.launch(SHARED_STATE, "mocks", path=[TWIN_A.path.parent], python=toolchain.interpreter(python))
    debug.wait_stop()
    debug.set_breakpoints(TWIN_B, TWIN_B.at("other"))

    assert debug.step_over().where == "shared_state.py:mocked"
    assert debug.step_in().where == "twin_a.py:forward"
    assert debug.locals() == {"number": "1"}
    assert debug.finish() == 0
    assert debug.output() == "[0, 0, 0, 0, 0, 0]\n"


@pytest.mark.backend("gdb")
def test_debugging_outlasts_closerange(debug):
    debug.run_to(SHARED_STATE.at("closed"), SHARED_STATE, "close_range")

    assert debug.finish() == 0
    assert debug.output() == "3\n"


@pytest.mark.backend("gdb")
def test_the_agent_keeps_off_a_descriptor_that_the_program_has_taken(debug):
    debug.launch(
        SHARED_STATE, "close_each", breakpoints=[SHARED_STATE.at("paired"), SHARED_STATE.at("replaced")]
    )

    assert debug.wait_stop().where == "shared_state.py:paired"
    assert debug.resume().where == "shared_state.py:replaced"
    assert debug.finish() == 0
    assert debug.output() == "b'ours'\n"


@pytest.mark.backend("gdb")
@each_engine
def test_a_low_recursion_limit_leaves_the_debugger_room(debug, python):
    debug.launch(SHARED_STATE, "low_limit", python=toolchain.interpreter(python))
    debug.wait_stop()

    assert debug.step_over().where == "shared_state.py:limited"
    assert debug.locals() == {"numbers": "[1]"}
    assert debug.finish() == 0
    assert debug.output() == "[1] 30\n"


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12"])
def test_breakpoints_outlast_a_recursion_error(debug, python):
    debug.launch(
        SHARED_STATE,
        "bottomless",
        python=toolchain.interpreter(python),
        breakpoints=[SHARED_STATE.at("drowned")],
    )

    assert debug.wait_stop().where == "shared_state.py:drowned"
    assert debug.resume().where == "shared_state.py:drowned"
    assert debug.finish() == 0


@pytest.mark.backend("gdb")
def test_a_tracer_of_the_programs_own_stays_in_place(debug):
    python = toolchain.interpreter("3.11")
    debug.launch(SHARED_STATE, "own_tracer", python=python, breakpoints=[TWIN_A.at("other")])
    debug.wait_stop()

    assert debug.step_over().where == "shared_state.py:stepped"
    debug.resume()
    assert debug.finish() == 0
    assert debug.output() == "stepped\nTrue\n"


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_a_tracer_of_the_programs_own_gets_its_opcode_events(debug, version):
    program, python = Source("transparency/opcodes.py"), toolchain.interpreter(version)
    debug.launch(program, python=python, breakpoints=[program.at("never")])

    assert debug.wait_exit() == 0
    assert "opcode" in debug.output()
    assert debug.output() == toolchain.undebugged(program, python=python)
