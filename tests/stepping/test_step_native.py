"""Where steps go and do not go: library code, function ends, exceptions, and breakpoints on the way."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

CORE = Source("core/core.cpp")
SIMPLE = Source("core/simple.py")
STEPS = Source("steps/steps.cpp")
WITHIN = Source("steps/within.py")
ORDINARY = Source("steps/ordinary.py")
THIRD_PARTY = Source("steps/third_party.py")


@pytest.fixture(params=[toolchain.GCC, pytest.param(toolchain.CLANG, marks=pytest.mark.full)], ids=str)
def steps(request):
    return [toolchain.extension("steps", STEPS, compiler=request.param)]


def test_step_into_skips_the_standard_library_but_not_what_it_calls(debug, steps):
    debug.run_to(STEPS.at("push"), WITHIN, path=steps)
    assert debug.step_in().where == "steps.cpp:function"

    for line, landing in [("function", "triple"), ("virtual", "kernel"), ("sort", "less")]:
        debug.step_over_to(STEPS.at(line), limit=1)
        assert debug.step_in().frame.place == STEPS.at(landing)
        assert debug.places()[1] == f"steps.cpp:{line}"
        assert debug.step_out().frame.name == "library_calls"

    debug.step_over_to(STEPS.at("sorted"), limit=1)
    assert debug.finish() == 0
    assert debug.output() == "11 2 24\n"


def test_step_over_a_throw_and_over_recursion(debug, steps):
    debug.launch(WITHIN, path=steps, breakpoints=[STEPS.at("try"), STEPS.at("recurse")])
    debug.wait_stop()

    assert debug.step_over().where in ("steps.cpp:catch", "steps.cpp:handler")

    assert debug.resume().where == "steps.cpp:recurse"
    debug.set_breakpoints(STEPS)
    assert debug.step_over().where == "steps.cpp:multiply"
    assert debug.locals() == {"n": "4", "below": "6"}
    assert debug.finish() == 0


@pytest.mark.parametrize("key", ["step_over", "step_in"])
def test_stepping_past_a_functions_end_returns_to_the_other_language(debug, core, key):
    step = getattr(debug, key)
    second_call = Breakpoint(SIMPLE.at("increment_return"), "value == 42")
    debug.launch(SIMPLE, path=core, breakpoints=[CORE.at("compute_return"), second_call])

    debug.wait_stop()
    if step().where == "core.cpp:compute_end":
        step()
    assert debug.stop.where in ("simple.py:first", "simple.py:second")

    assert debug.resume().where == "simple.py:increment_return"
    assert step().where in ("core.cpp:apply_call", "core.cpp:apply_return")
    assert debug.finish() == 0


def test_step_over_a_callback_stays_in_native_code(debug, core):
    debug.run_to(CORE.at("apply_call"), SIMPLE, path=core)

    assert debug.step_over().where == "core.cpp:apply_return"
    assert debug.finish() == 0


def test_a_breakpoint_wins_over_a_step_and_the_step_is_forgotten(debug, core):
    debug.launch(SIMPLE, path=core, breakpoints=[SIMPLE.at("first"), CORE.at("twice"), CORE.at("apply_call")])
    debug.wait_stop()

    stop = debug.step_over()
    assert (stop.reason, stop.where) == ("breakpoint", "core.cpp:twice")
    assert debug.resume().where == "core.cpp:apply_call"

    debug.set_breakpoints(SIMPLE, SIMPLE.at("increment"))
    stop = debug.step_over()
    assert (stop.reason, stop.where) == ("breakpoint", "simple.py:increment")
    assert debug.finish() == 0


def test_step_into_without_user_native_code_is_a_python_step(debug, core):
    debug.run_to(ORDINARY.at("len"), ORDINARY, path=core)

    assert [debug.step_in().where for _ in range(4)] == [
        "ordinary.py:numpy",
        "ordinary.py:format",
        "ordinary.py:compute",
        "core.cpp:compute",
    ]
    assert debug.finish() == 0


@pytest.mark.parametrize(
    ("just_my_code", "landing"), [(True, "third_party.py:print"), (False, "demo::compute")]
)
def test_a_library_without_source_is_entered_only_on_request(debug, just_my_code, landing):
    without_lines = toolchain.extension("core", CORE, flags=["-g0"])
    debug.run_to(THIRD_PARTY.at("len"), THIRD_PARTY, path=[without_lines], justMyCode=just_my_code)

    assert debug.step_in().where == "third_party.py:compute"
    assert debug.step_in().where == landing

    if not just_my_code:
        assert "source" not in debug.stop.frame.raw
        assert debug.step_out().where in ("third_party.py:compute", "third_party.py:print")
    assert debug.finish() == 0
