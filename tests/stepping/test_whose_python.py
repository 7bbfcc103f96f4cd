"""Steps, stacks and exception stops keep to the user's Python code, among pytest's and the library's."""

import os

from tests.harness.markers import Source

SUITE = Source("whose/suite.py")
RULES = [{"path": "**/helpers/*", "include": False}]


def launch(debug, *markers: str, **keys) -> None:
    arguments = ["-q", "--noconftest", "-p", "no:cacheprovider", "-c", os.devnull, str(SUITE.path)]
    places, env = map(SUITE.at, markers), {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    debug.launch(
        None, *arguments, module="pytest", cwd=SUITE.path.parent, env=env, breakpoints=places, **keys
    )
    debug.wait_stop()


def test_no_step_lands_in_contextlib_threading_or_pytest(debug):
    launch(debug, "closed")
    assert debug.step_over().where == "suite.py:thread"

    debug.set_breakpoints(SUITE, SUITE.at("work"), SUITE.at("done"))
    assert debug.resume().where == "suite.py:work"
    assert debug.step_out().where == "suite.py:done"
    assert debug.step_out().where == "suite.py:second"


def test_a_rule_keeps_steps_stacks_and_exception_stops_out_of_a_python_file(debug):
    launch(debug, "attempt", rules=RULES)
    debug.client.request("setExceptionBreakpoints", {"filters": ["raised"]})

    assert debug.step_in().where == "suite.py:work"
    assert debug.places() == ["suite.py:work", "suite.py:attempt"]
    assert debug.resume().where == "suite.py:raise"
