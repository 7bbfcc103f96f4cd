"""The native debugger's own commands in the debug console."""

import pytest

from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source

ODD_VALUES = Source("values/odd_values.cpp")
AWKWARD = Source("values/awkward.py")
VISITS = Source("breakpoints/visits.cpp")


@pytest.mark.backend("gdb")
def test_a_gdb_command_that_reads_more_lines_is_refused(debug):
    debug.run_to(ODD_VALUES.at("values"), AWKWARD, "native", library(ODD_VALUES))

    assert "source FILE" in debug.client.refusal(
        "evaluate", {"expression": "-exec python", "context": "repl"}
    )
    assert debug.finish() == 0


def test_a_watch_made_by_command_stops_and_commands_that_resume_are_refused(debug):
    call(debug, library(VISITS), "visits()", VISITS.at("visit"))
    debug.wait_stop()
    debug.set_breakpoints(VISITS)
    watch, resumers = {
        "gdb": ("watch sink if sink", ["conti", "thread apply all -q c", "with confirm off -- next"]),
        "lldb": ("watchpoint set variable sink", ["process conti"]),
    }[debug.backend]

    for command in resumers:
        arguments = {"expression": f"-exec {command}", "context": "repl", "frameId": debug.frame().id}
        assert "buttons" in debug.client.refusal("evaluate", arguments)
    debug.evaluate(f"-exec {watch}", context="repl")

    assert debug.resume().frame.name == "visit"
    assert debug.evaluate("sink") == "1"


@pytest.mark.backend("gdb")
def test_gdbs_shell_is_refused(debug):
    call(debug, library(VISITS), "visits()", VISITS.at("visit"))
    debug.wait_stop()
    arguments = {"expression": "-exec shell printf abc", "context": "repl"}

    assert "terminal" in debug.client.refusal("evaluate", arguments)
