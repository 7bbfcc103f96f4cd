"""Where steps land and which frames are folded, in a project with vendored and generated native code."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

# The folder's name and the library's are those of CPython's sources and of a part of the C library.
UTIL, MEASURE = Source("whose/Python/util.cpp"), Source("whose/measure.py")
TABLE = Source("whose/Python/gen/table.icc")
VECTOR = Source("whose/Python/third_party/eigen/Eigen/src/Vector.h")
SKIP_TABLE = {"rules": [{"path": "**/gen/*", "include": False}]}


def library() -> str:
    return str(toolchain.library("util", UTIL) / "libutil.so")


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
