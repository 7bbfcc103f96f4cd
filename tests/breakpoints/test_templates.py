"""Breakpoints, frames, variables and steps in Django's and Jinja's templates."""

import sysconfig

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Place, Source
from tests.harness.story import Breakpoint

SCRIPT, PAGE = Source("pages/render.py"), Source("pages/templates/list.html")

pytestmark = [pytest.mark.backend("gdb"), pytest.mark.parametrize("engine", ["django", "jinja"])]


def line(number):
    return Place(PAGE.path, number)


def launch(debug, engine, python, *breakpoints):
    """Both engines are plain Python, so each interpreter can use this environment's."""
    path = [sysconfig.get_path("purelib")]
    debug.launch(SCRIPT, engine, python=toolchain.interpreter(python), path=path, breakpoints=breakpoints)


@each_engine
def test_breakpoints_and_steps(debug, engine, python):
    launch(debug, engine, python, line(2), Breakpoint(line(4), "item == 2"))

    assert debug.wait_stop().where == "list.html:3"
    debug.set_breakpoints(PAGE, Breakpoint(line(4), "item == 2"))
    assert debug.resume().where == "list.html:4"
    assert debug.stack()[0] == "template list.html:4"
    assert debug.places()[-2:] == ["render.py:render", "render.py:first"]
    shown = debug.locals()
    assert (shown["item"], shown["title"], shown["items"]) == ("2", "'First'", "[1, 2]")
    assert not shown.keys() & {"self", "context", "l_1_item", "range", "True"}
    debug.set_variable("item", "21")
    debug.set_breakpoints(PAGE)

    assert debug.step_in().where == "render.py:doubled"
    assert debug.places()[1] == "list.html:4"
    steps = [debug.step_over().where for _ in range(5)]
    assert [each for each in steps if each not in ("list.html:3", "list.html:4")][:3] == [
        "list.html:5",
        "list.html:8",
        "render.py:rendered",
    ]
    assert debug.finish() == 0
    assert "<li>42 of First</li>" in debug.output()


def test_a_line_counts_once_each_time_that_it_is_rendered(debug, engine):
    launch(debug, engine, "3.12", Breakpoint(line(4), log="[{title} {item}]"))

    assert debug.wait_exit() == 0
    assert debug.output("console").split("\n") == ["[First 1]", "[First 2]", "[Second 1]", "[Second 2]", ""]
    assert debug.output() == toolchain.undebugged(SCRIPT, engine)


def test_step_into_a_template_and_out(debug, engine):
    launch(debug, engine, "3.11", SCRIPT.at("render"))
    debug.wait_stop()

    assert debug.step_in().where == "list.html:1"
    assert "in their order" in debug.client.refusal("gotoTargets", {"source": {"path": PAGE}, "line": 8})
    assert debug.step_out().where == "render.py:rendered"
