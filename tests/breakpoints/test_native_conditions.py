"""Conditions of native breakpoints."""

import pytest

from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

VISITS = Source("breakpoints/visits.cpp")


def test_conditions_on_strings_and_pointers(debug):
    conditions = [
        'name == "odd" && turn > 1',
        "pointer != nullptr",
        "shared.get() == NULL",
        "name.size() == 4",
    ]
    logpoints = [
        Breakpoint(VISITS.at("visit"), text, log=f"{at}:{{turn}}") for at, text in enumerate(conditions)
    ]
    call(debug, library(VISITS), "visits()", *logpoints)

    assert debug.wait_exit() == 0
    assert sorted(debug.output("console").split()) == ["0:3", "1:1", "1:3", "2:0", "2:2", "3:0", "3:2"]


@pytest.mark.parametrize(
    ("condition", "cause"), [("*pointer == 9", "memory"), ("shared", "no number or pointer")]
)
def test_a_condition_that_fails_says_so_each_time(debug, condition, cause):
    call(debug, library(VISITS), "visits()", Breakpoint(VISITS.at("visit"), condition))
    debug.wait_stop()
    debug.resume()

    assert debug.output("console").count(cause) == 2


def test_a_bad_condition_that_shared_its_line_can_be_left_alone_there(debug):
    call(debug, library(VISITS), "visits()", VISITS.at("visit"))
    debug.wait_stop()
    bad = Breakpoint(VISITS.at("visit"), "turn +")
    debug.set_breakpoints(VISITS, VISITS.at("visit"), bad)

    debug.set_breakpoints(VISITS, bad)

    assert debug.resume().where == "visits.cpp:visit"
    assert "'turn +' failed" in debug.output("console")
