"""Where steps land and which frames are folded, in a project with vendored and generated native code."""

import shutil

import pytest

from tests.harness import bindings, toolchain
from tests.harness.ctypes_calls import call
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

# The folder's name and the library's are those of CPython's sources and of a part of the C library.
UTIL, MEASURE = Source("whose/Python/util.cpp"), Source("whose/measure.py")
TABLE = Source("whose/Python/gen/table.icc")
VECTOR = Source("whose/Python/third_party/eigen/Eigen/src/Vector.h")
CONVERT = Source("whose/convert.py")
SKIP_TABLE = {"rules": [{"path": "**/gen/*", "include": False}]}


def library(*flags: str) -> str:
    command = [*toolchain.GCC.command, "-shared", UTIL, *flags, "-o", "libutil.so"]
    folder = toolchain.cached(
        "libutil", [UTIL, TABLE, VECTOR], command, lambda at: toolchain.run(*command, cwd=at)
    )
    return str(folder / "libutil.so")


@pytest.mark.parametrize(
    ("keys", "entered"),
    [
        ({}, ["lookup", "trace::logged", "norm"]),
        (
            {"rules": [*SKIP_TABLE["rules"], {"path": "**/third_party/**", "include": True}]},
            ["trace::logged", "Vector::Vector", "norm"],
        ),
        ({"setupCommands": [{"text": "skip -rfu ^trace::"}, {"text": "skip -gfi gen/*.icc"}]}, ["norm"]),
    ],
    ids=["default", "rules", "skip"],
)
def test_step_into_enters_only_the_users_functions(debug, keys, entered):
    debug.run_to(MEASURE.at("call"), MEASURE, library(), **keys)
    assert debug.step_in().where == "util.cpp:measure"

    for name in entered:
        assert debug.step_in().frame.name == name
        assert debug.step_out().frame.name == "measure"


def test_a_breakpoint_stops_in_skipped_code_whose_frame_is_folded(debug):
    debug.launch(MEASURE, library(), breakpoints=[TABLE.at("lookup"), VECTOR.at("vector")], **SKIP_TABLE)

    for stop, place in ((debug.wait_stop, "table.icc:lookup"), (debug.resume, "Vector.h:vector")):
        assert stop().where == place
        assert debug.places() == ["util.cpp:measure", "measure.py:call"]


def test_a_breakpoint_in_cpythons_sources_makes_them_the_users(debug, tmp_path):
    """The tree has CPython's layout, and the library lies where the interpreter's own modules do."""
    tree, module = tmp_path / "cpython", tmp_path / "lib-dynload/util.so"
    shutil.copytree(UTIL.path.parent, tree / "Modules")
    for file in (tree / "Include/Python.h", module):
        file.parent.mkdir()
        file.touch()
    flags = ["-shared", f"-ffile-prefix-map={tree}=/gone", "-o", module]
    toolchain.run(*toolchain.GCC.command, tree / "Modules/util.cpp", *flags)

    debug.run_to(Source(tree / "Modules/util.cpp").at("measure"), MEASURE, str(module))

    assert debug.step_in().where == "table.icc:lookup"
    assert debug.places() == ["table.icc:lookup", "util.cpp:measure", "measure.py:call"]
    assert debug.step_out().where == "util.cpp:measure"


def test_no_breakpoint_stops_for_the_agents_own_work(debug):
    debug.run_to(MEASURE.at("call"), MEASURE, library())
    # The agent compiles each new condition, and the program compiles nothing more.
    debug.set_function_breakpoints("Py_CompileStringObject")
    debug.set_breakpoints(MEASURE, Breakpoint(MEASURE.at("last"), "measure is not None"))

    assert debug.resume().where == "measure.py:last"


def test_python_runs_at_a_stop_though_the_agent_passes_a_breakpoint(debug):
    debug.run_to(MEASURE.at("call"), MEASURE, library())
    # After each reply, the agent lets go of the GIL to wait for the next request.
    debug.set_function_breakpoints("PyEval_SaveThread")

    for _ in range(3):
        assert debug.evaluate("len([measure] * 3)", None, "repl") == "3"
    debug.set_function_breakpoints()
    assert debug.finish() == 0


def converted():
    return [toolchain.pybind11_extension("converted", Source("whose/converted.cpp"))]


def test_step_into_passes_what_runs_only_to_convert_an_argument(debug):
    debug.run_to(CONVERT.at("area"), CONVERT, path=converted())

    assert debug.step_in().where == "converted.cpp:area"


@pytest.mark.full
def test_step_into_passes_a_projects_own_converter_for_tvm_ffi(debug):
    program = Source("whose/traits.py")
    folder = toolchain.library("traits", Source("whose/traits.cpp"), flags=bindings.tvm_ffi_flags())
    debug.run_to(program.at("call"), program, str(folder / "libtraits.so"))

    assert debug.step_in().where == "traits.cpp:size"
    assert debug.evaluate("element.bits") == "32"


@pytest.mark.full
def test_step_into_passes_a_vendored_copy_of_eigen(debug):
    source = Source("whose/with_eigen.cpp")

    def build(folder):
        shutil.copytree("/usr/include/eigen3", folder / "third_party/eigen")
        toolchain.run(*toolchain.GCC.command, "-shared", "-Ithird_party/eigen", source, cwd=folder)

    call(debug, toolchain.cached("eigen", [source], [], build) / "a.out", "solve()", source.at("ones"))
    debug.wait_stop()

    assert [debug.step_in().where for _ in range(2)] == ["with_eigen.cpp:call", "with_eigen.cpp:weigh"]


def test_a_step_off_the_end_of_one_callee_goes_on_to_the_next(debug):
    debug.run_to(CONVERT.at("guarded"), CONVERT, path=converted())
    assert debug.step_in().frame.name == "Guard::Guard"

    while debug.stop.frame.name == "Guard::Guard":
        debug.step_over()
    assert debug.stop.where == "converted.cpp:area"
    while debug.stop.frame.name == "area":
        debug.step_over()
    assert debug.stop.where in ("convert.py:guarded", "convert.py:last")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["-g0"], "was built without -g"),
        (["-s"], "was stripped"),
        (
            [f"-ffile-prefix-map={UTIL.path}=/gone/other.cpp", f"-ffile-prefix-map={TABLE.path}=/gone/t"],
            "/gone",
        ),
    ],
    ids=["no -g", "stripped", "source gone"],
)
def test_step_into_says_once_why_it_has_passed_over_a_call(debug, flags, reason):
    built = library(*flags)
    debug.run_to(MEASURE.at("load"), MEASURE, built)
    assert debug.step_in().where == "measure.py:call"
    assert "passed over" not in debug.output("console")

    assert [debug.step_in().where for _ in range(2)] == ["measure.py:again", "measure.py:last"]

    assert debug.output("console").count(f"passed over a call into {built}") == 1
    assert reason in debug.output("console")


def test_a_throw_in_skipped_code_does_not_stop(new_debug):
    plain, skipping = new_debug(), new_debug()
    plain.launch(MEASURE, library(), exceptions=["cpp_throw"])
    assert plain.wait_stop().reason == "exception"

    skipping.launch(MEASURE, library(), exceptions=["cpp_throw"], **SKIP_TABLE)
    assert skipping.wait_exit() == 0
