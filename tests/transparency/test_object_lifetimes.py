"""The debugger keeps none of the program's objects alive."""

import itertools
import re

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

LIFETIMES = Source("transparency/lifetimes.py")
FINALIZED = Source("transparency/finalized.py")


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


@pytest.mark.backend("gdb")
@each_engine
def test_what_the_editor_has_looked_at_is_freed_without_a_collection(debug, python):
    debug.run_to(LIFETIMES.at("looked_at"), LIFETIMES, "looked_at", python=toolchain.interpreter(python))

    members = debug.children(debug.variables()["self"])
    assert "__init__" in debug.children(members["special variables"])
    assert debug.evaluate("[self for _ in 'ab'][0] is (lambda: self)()") == "True"
    assert debug.evaluate("extra = 3", context="repl") == ""
    for text, context in itertools.product(("self.broken", "self.missing", "self +"), ("watch", "repl")):
        arguments = {"expression": text, "frameId": debug.frame().id, "context": context}
        assert "Error" in debug.client.refusal("evaluate", arguments)
    debug.client.request("completions", {"text": "self.", "column": 6, "frameId": debug.frame().id})
    assert debug.finish() == 0
    assert debug.output() == "None\n"


@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_the_cpp_view_shows_the_programs_own_reference_count(debug, python):
    python = toolchain.interpreter(python)
    path = [toolchain.extension("counted", Source("transparency/counted.cpp"), python=python)]
    debug.run_to(LIFETIMES.at("counted"), LIFETIMES, "counted", python=python, path=path)

    view = debug.children(debug.variables()["first"])["[C++ view]"]

    assert re.findall(r"ob_refcnt = (\d+)", view["value"] + debug.values(view)["ob_base"])[-1] == "2"
    assert debug.finish() == 0
    assert debug.output() == "2\n"


@pytest.mark.backend("gdb")
@each_engine
@pytest.mark.parametrize(
    ("marker", "arguments", "commands"),
    [
        ("inside", [], ["continue"]),
        ("last", [], ["next"]),
        ("inside", [], ["stepOut", "stepIn"]),
        ("inside", ["fail"], ["next", "next", "continue"]),
    ],
    ids=["continue", "over", "out", "uncaught"],
)
def test_globals_are_finalized_at_the_exit(debug, python, marker, arguments, commands):
    keys = {"python": toolchain.interpreter(python), "exceptions": ["uncaught"]}
    debug.run_to(FINALIZED.at(marker), FINALIZED, *arguments, **keys)

    for count, command in enumerate(commands):
        if count:
            debug.wait_stop()
        assert debug.children(debug.variables()["noisy"])
        debug.begin(command)

    debug.wait_exit()
    assert debug.output() == "freed\n"
