"""Which function a statement belongs to, where it starts on an inlined callee's instruction."""

import pytest

from dap_proxy.binary.lines import Row
from dap_proxy.native.records import Place
from dap_proxy.symbols.entries import without_unbegun_calls
from dap_proxy.symbols.frames import NativeFrame, at_line, owner_of_line
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.toolchain import Compiler

FIRST = Row(0, "/src/encode.c", 700, False, True)
CALLER = Place("dumps", "/src/encode.c", 792)


@pytest.mark.parametrize(
    ("top", "function"),
    [
        (Place("encode", "/src/encode.c", 792), "dumps"),
        (Place("encode", "/src/encode.c", 790), "dumps"),
        (Place("encode", "/src/encode.c", 1810), "encode"),
        (Place("encode", "/src/encode.c", 40), "encode"),
        (Place("encode", "/src/encode.h", 792), "encode"),
        (Place("operator()", "/src/encode.c", 790), "operator()"),
        (Place("dumps", "/src/encode.c", 710), "dumps"),
    ],
)
def test_a_line_of_the_caller_is_the_callers(top, function):
    chain = without_unbegun_calls([top, CALLER], FIRST)

    assert chain == ([top, CALLER] if function == top.function else [Place(function, top.file, top.line)])


def test_step_over_passes_an_inlined_call(debug):
    source = Source("steps/inlined.cpp")
    call(debug, library(source, Compiler("g++", "-O3")), "dump(2)", source.at("before"))
    debug.wait_stop()

    assert [repr(debug.step_over().frame) for _ in range(2)] == [
        "dump inlined.cpp:call",
        "dump inlined.cpp:after",
    ]


@pytest.mark.parametrize(
    ("file", "line", "name"),
    [
        ("/src/row.h", 12, "insert"),
        ("/src/solver.cpp", 40, "solve"),
        ("/src/other.h", 5, "[inlined in] solve"),
    ],
)
def test_a_breakpoints_line_is_not_given_to_a_function_of_another_file(file, line, name):
    calls = [
        ("std::vector::end", "/usr/include/vector", 12),
        ("insert", "/src/row.h", 14),
        ("solve", "/src/solver.cpp", 41),
    ]
    chain = [NativeFrame(function, Location(*place), Kind.USER, None) for function, *place in calls]

    frame = at_line(owner_of_line(chain, Location(file, line)), Location(file, line))

    assert (frame.name, frame.location) == (name, Location(file, line))
