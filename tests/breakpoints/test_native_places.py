"""Native breakpoints in optimised code and in a library that has no file."""

import re

import pytest

from dap_proxy.binary import inlined
from dap_proxy.binary.elf import Elf
from dap_proxy.binary.lines import LineTable
from tests.harness import toolchain
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.story import Breakpoint

VISITS = Source("breakpoints/visits.cpp")
COPIES = Source("breakpoints/copies.cpp")
OPTIMISED = Source("breakpoints/optimised.cpp")
INLINED = Source("breakpoints/inlined.cpp")


def test_a_library_from_memory(debug):
    code = (
        "import ctypes, os\nfd = os.memfd_create('visits')\n"
        f"os.write(fd, open({str(library(VISITS))!r}, 'rb').read())\n"
        "ctypes.CDLL(f'/proc/self/fd/{fd}').with_handler()"
    )
    debug.run_to(VISITS.at("twice"), code=code, python=toolchain.interpreter("debian"))

    assert debug.locals() == {"number": "21"}


def test_breakpoints_in_optimised_code_hit_in_order(debug):
    places = [Breakpoint(OPTIMISED.at("square"), "turn == 1"), OPTIMISED.at("leaf")]
    call(debug, library(OPTIMISED, toolchain.GCC_O2), "top(2)", *places)

    assert debug.wait_stop().where == "optimised.cpp:leaf"
    assert debug.output() == "square 0\n"
    assert debug.resume().where == "optimised.cpp:square"
    assert debug.output() == "square 0\nleaf 0\n"
    assert debug.resume().where == "optimised.cpp:leaf"
    assert debug.finish() == 0


def test_each_run_of_a_line_stops_once_whichever_copy_of_it_runs(debug):
    runs = {"threaded": 2, "unrolled": 6, "for": 2, "macro": 5}
    path = library(COPIES, toolchain.GCC_O2)
    code = f"import ctypes; copied = ctypes.CDLL({str(path)!r}).copied; copied(0); copied(1)"
    debug.launch(code=code, breakpoints=[Breakpoint(COPIES.at(it), log=f"<{it}>") for it in runs])

    assert debug.wait_exit() == 0
    assert {it: debug.output(None).count(f"<{it}>") for it in runs} == runs
    assert "Build with -O0" in debug.client.events("breakpoint")[-1]["breakpoint"]["message"]


def test_a_breakpoint_on_a_signature_stops_when_the_function_is_called(debug):
    call(debug, library(COPIES), "guarded(1)", COPIES.at("signature"))

    assert debug.wait_stop().where == "copies.cpp:body"
    assert debug.locals()["kind"] == "1"


@pytest.mark.parametrize("place", [COPIES.at("one_line"), "difference"], ids=["line", "function"])
def test_a_function_of_one_line_has_its_arguments(debug, place):
    call(debug, library(COPIES), "difference(1234, 567)", place)

    assert debug.wait_stop().where == "copies.cpp:one_line"
    assert debug.locals() == {"first": "1234", "second": "567"}
    assert debug.finish() == 0


def test_an_optimised_line_table_has_the_statements_that_readelf_finds():
    path = library(OPTIMISED, toolchain.GCC_O2)
    listing = toolchain.run("readelf", "--wide", "--debug-dump=decodedline", path)
    expected = re.findall(r"optimised\.cpp +(\d+) +0x(\w+) .* x$", listing, re.MULTILINE)

    rows = LineTable(Elf(str(path))).rows(range(1 << 32))

    found = {(row.line, row.address) for row in rows if row.is_statement and row.file == str(OPTIMISED.path)}
    assert found == {(int(line), int(address, 16)) for line, address in expected}
    assert found


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("halved", ["5", "2", "1"]),
        ("checked", ["5", "8", "13"]),
        ("checked<unsigned int>", ["8"]),
        ("talk", ["5"]),
    ],
    ids=["turned_loop", "template", "instance", "macro"],
)
def test_a_function_breakpoint_stops_where_each_inlined_call_begins(debug, name, values):
    call(debug, library(INLINED, toolchain.GCC_O2), "total(5, 8)", name)

    for value in values:
        frame = (debug.resume() if debug.stop else debug.wait_stop()).frame
        assert frame.name.startswith(name)
        assert frame.place.line - INLINED.at(name.partition("<")[0]).line in (0, 1)
        assert debug.locals()["value"] == value
    assert debug.finish() == 0


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-gz", "-flto"])
def test_the_inlined_calls_around_each_address_are_those_that_binutils_finds(tmp_path, flags):
    path = str(tmp_path / "inlined.so")
    toolchain.run(*toolchain.GCC_O2.command, flags, "-shared", INLINED, "-o", path)
    elf = Elf(path)
    addresses = {row.address for row in LineTable(elf).rows(range(1 << 32))}
    chains = toolchain.run("addr2line", "-aip", "-e", path, *map(hex, sorted(addresses))).split("0x")[1:]

    calls = inlined.calls_around(elf, addresses)

    depths = [sum(call.holds(it) for call in calls[it]) for it in sorted(addresses)]
    assert depths == [it.count("(inlined by)") for it in chains]
    declared = 0 if flags == "-flto" else INLINED.at("checked").line
    assert declared in {call.line for each in calls.values() for call in each if call.entry}
