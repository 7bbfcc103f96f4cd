"""Python breakpoints in places that are easy to miss or to confuse."""

import os

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Place, Source

TWIN_A = Source("breakpoints/twin_a.py")
TWIN_B = Source("breakpoints/twin_b.py")
PLACES = Source("breakpoints/places.py")


@pytest.mark.backend("gdb")
@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_function_breakpoint_on_a_generator(debug, python):
    stop = debug.run_to("produce", PLACES, "generator", python=toolchain.interpreter(python))

    assert stop.frame.name == "produce"


@pytest.mark.backend("gdb")
@each_engine
def test_equal_functions_of_two_files_are_told_apart(debug, python):
    debug.launch(
        PLACES,
        "twins",
        python=toolchain.interpreter(python),
        breakpoints=[TWIN_B.at("forward"), TWIN_A.at("other")],
    )

    assert debug.wait_stop().where == "twin_b.py:forward"
    assert debug.resume().where == "twin_a.py:other"


@pytest.mark.backend("gdb")
@each_engine
def test_an_atexit_handler_stops(debug, python):
    assert (
        debug.run_to(PLACES.at("bye"), PLACES, "farewell", python=toolchain.interpreter(python)).where
        == "places.py:bye"
    )
    assert debug.finish() == 0


@pytest.mark.backend("gdb")
@each_engine
def test_steps_and_function_breakpoints_in_generators(debug, python):
    breakpoints = ["one_line", PLACES.at("plain"), PLACES.at("await")]
    debug.launch(PLACES, "generators", python=toolchain.interpreter(python), breakpoints=breakpoints)

    assert debug.wait_stop().frame.name == "one_line"
    assert debug.resume().where == "places.py:plain"
    assert debug.step_out().where == "places.py:consumed"
    assert debug.resume().where == "places.py:await"
    assert debug.step_over().where == "places.py:awaited"


@pytest.mark.backend("gdb")
def test_a_file_that_is_edited_keeps_its_breakpoints_and_doubts_new_ones(debug, tmp_path):
    script = tmp_path / "loop.py"
    script.write_text("for turn in range(2):\n    first = turn\n    second = turn\n")
    source, first = Source(script), Place(script, 2)
    debug.run_to(first, script)

    script.write_text(script.read_text() + "def half(\n")
    debug.set_breakpoints(TWIN_A, TWIN_A.at("other"))
    assert debug.resume().frame.place == first

    script.write_text("# A new line\n" * 2 + "pass\n")
    os.utime(script, (2**32, 2**32))
    [moved] = debug.set_breakpoints(source, Place(script, 3))
    assert "saved after the program had started" in moved["message"]
