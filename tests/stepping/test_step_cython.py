"""Breakpoints, steps, frames and variables of a Cython module are those of its .pyx file."""

import shutil

import pytest

from dap_proxy.symbols import cython
from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

ORIGINAL = Source("cython/series.pyx")
PROGRAM = Source("cython/sum_squares.py")


@pytest.fixture(params=[toolchain.GCC, pytest.param(toolchain.CLANG, marks=pytest.mark.full)], ids=str)
def path(request):
    return [toolchain.cython_extension("series", ORIGINAL, compiler=request.param)]


@pytest.fixture
def pyx():
    return Source(toolchain.cythonized(ORIGINAL))


def test_breakpoints_frames_and_names(debug, path, pyx):
    breakpoints = [Breakpoint(pyx.at("square_return"), "value == 3"), pyx.at("report"), PROGRAM.at("report")]
    debug.launch(PROGRAM, path=path, breakpoints=breakpoints)

    debug.wait_stop()
    below = "<module> sum_squares.py:main"
    assert debug.stack() == ["square series.pyx:square_return", "total series.pyx:add", below]
    assert debug.locals() == {"value": "3", "result": "9"}
    outer = debug.locals("total")
    assert (outer["count"], outer["index"], outer["running"]) == ("4", "3", "5")
    assert [name for name in outer if name.startswith("__pyx")] == []
    assert debug.evaluate("running + count", "total") == "9"

    assert debug.resume().where == "series.pyx:report"
    assert "sum" in debug.locals()["label"]

    debug.resume()
    assert debug.stack() == ["report sum_squares.py:report", "total series.pyx:report", below]
    assert debug.finish() == 0


def test_each_step_is_one_pyx_line(debug, path, pyx):
    debug.run_to(PROGRAM.at("main"), PROGRAM, path=path)

    assert debug.step_in().where == "series.pyx:total"
    assert debug.step_over().where == "series.pyx:loop"
    assert debug.step_over().where == "series.pyx:add"
    assert debug.step_in().where == "series.pyx:square"
    assert debug.step_over().where == "series.pyx:square_return"
    assert debug.step_out().where == "series.pyx:add"

    debug.set_breakpoints(pyx, pyx.at("label"))
    assert debug.resume().where == "series.pyx:label"
    assert debug.step_over().where == "series.pyx:report"
    assert debug.step_in().where == "sum_squares.py:report"
    assert debug.step_out().where == "series.pyx:report"
    assert debug.step_over().where == "series.pyx:return"
    assert debug.step_out().where in ("sum_squares.py:main", "sum_squares.py:print")
    assert debug.finish() == 0
    assert debug.output() == "sum 14\n14\n"


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_an_included_file_and_cythons_function_names(debug, level):
    parts, whole, program = (
        Source("cython/parts.pyx"),
        Source("cython/whole.pyx"),
        Source("cython/use_whole.py"),
    )

    def generate(folder):
        for source in (parts, whole):
            shutil.copy(source, folder)
        toolchain.run(toolchain.PYTHON, "-m", "cython", "-3", "--cplus", "whole.pyx", cwd=folder)

    folder = toolchain.cached("whole-cython", [parts, whole], [], generate)
    path = [toolchain.extension("whole", folder / "whole.cpp", compiler=toolchain.Compiler("g++", level))]
    private = Source(folder / "parts.pyx").at("private")
    debug.launch(program, path=path, breakpoints=["Tally.add", "whole.Tally.twice", private])

    debug.wait_stop()
    assert debug.stack() in (
        [f"add parts.pyx:{it}", "<module> use_whole.py:add"] for it in ("add_def", "add")
    )
    assert debug.resume().frame.place == private
    assert "Tally" in debug.locals()["self"]
    assert debug.resume().frame.name == "twice"
    assert debug.finish() == 0


@pytest.mark.parametrize(
    ("python", "c"),
    [
        ("not a > 2 and b", "!( x > 2 )&& b"),
        ('f(not a, "not") or not (a or b)', 'f(!( x), "not") || !( (x || b))'),
    ],
)
def test_not_keeps_pythons_reach(python, c):
    assert cython.to_c(python, {"a": "x"}) == c


def test_a_breakpoint_in_a_python_file_that_cython_has_compiled(debug):
    original = Source("installed/area.py")
    path = [toolchain.cython_extension("area", original)]

    debug.run_to(
        Source(toolchain.cythonized(original)).at("area"), code="import area; area.area(3)", path=path
    )

    assert (debug.stop.frame.name, debug.locals()["side"]) == ("area", "3")
