"""The types of C++, Fortran and Rust, and the expressions that a debugger gets wrong by itself."""

import pytest

from tests.harness import toolchain
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.views import refusal

TYPES = Source("values/library_types.cpp")
UNSET = "<not yet initialized>"
LINES = {
    "reals": "{1, 2.5}",
    "many": "{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, ...} (300 elements)",
    "empty": "{}",
    "points": "{{x = 1, y = 0.5}, {x = 2, y = 1.5}}",
    "words": '{"one", "two"}',
    "bits": "{true, false}",
    "queue": "{5, 6}",
    "primes": "{2, 3}",
    "ages": '{["ada"] = 36, ["alan"] = 41}',
    "places": "{[7] = {x = 3, y = 4.5}}",
    "shades": "{[Color::green] = {8, 9}}",
    "pair": '{first = 1, second = "a"}',
    "tuple": "{1, 2.5}",
    "some": "{x = 5, y = 6}",
    "none": "nullopt (no contained value)",
    "shared": "{x = 8, y = 9} (use count 1)",
    "null": "nullptr",
    "unique": "3",
    "path": "{4, 5}",
    "route": "{[std::vector] = {6}, cost = 7}",
    "wave": "(1-2j)",
    "half": "1.5",
    "brain": "-2.5",
    "halves": "{1.5, 2}",
    "grid": "{{1, 2, 3}, {4, 5, 6}}",
    "printer": r'{stream = "int x = 42;\n", indent = 4}',
}


def run_to(debug, place, function="look()", path=None):
    call(debug, path or library(TYPES), function, place)
    assert debug.wait_stop().frame.place == place


def test_lines_lead_with_the_value(debug):
    run_to(debug, TYPES.at("print"))
    variables = debug.variables("look")

    assert {name: variables[name]["value"] for name in LINES} == LINES
    assert list(debug.values(variables["shared"]).items())[:2] == [("x", "8"), ("y", "9")]
    assert debug.locals()["out"] == debug.evaluate("out") == r'"int x = 42;\n"'
    assert debug.evaluate(debug.children(variables["ages"])['["alan"]']["evaluateName"], "look") == "41"
    assert debug.evaluate("many", "look", "clipboard") == "{" + ", ".join(map(str, range(300))) + "}"


@pytest.mark.backend("lldb")
def test_libcxx_has_the_same_lines(debug):
    built = toolchain.library("types", TYPES, compiler=toolchain.CLANG, flags=["-stdlib=libc++"])
    run_to(debug, TYPES.at("look"), path=built / "libtypes.so")
    shown = debug.locals()

    assert {name: shown[name] for name in LINES} == LINES
    assert debug.set_variable("text", f'"{"long " * 9}"') == f'"{"long " * 9}"'


def test_counts_keys_and_halves(debug):
    run_to(debug, TYPES.at("look"))
    expected = {
        "pointer,10": f"int32 (10,) cpu min=10 max=19 mean=14.5 {list(range(10, 20))}",
        "*pointer@3": "{10, 11, 12}",
        "first, 1 + 1": LINES["points"],
        "(float)half": "1.5",
        "half + brain": "-1",
        "static_cast<float>(halves[1]) > 1": "true",
        'ages["ada"] + ages[key]': "77",
        'ages.count("bob") && ages["bob"] > 1': "false",
        "places[7].y": "4.5",
        "shades[Color::green][1]": "9",
        "path[1] + queue[1]": "11",
    }

    assert {text: debug.evaluate(text) for text in expected} == expected
    assert debug.evaluation("pointer,10")["indexedVariables"] == 10
    assert refusal(debug, 'ages["bob"]') == 'ages has no key "bob".'
    assert "number of elements" in refusal(debug, "pointer,-1")
    assert "needs a pointer" in refusal(debug, "total,3")
    assert debug.evaluate("py pair") == "(1, 'a')"


def test_a_name_from_another_scope_is_unknown(debug):
    run_to(debug, TYPES.at("look"))

    assert [debug.evaluate(name, context="hover") for name in ("far::away", "(int)Color::green")] == [
        "3",
        "1",
    ]
    assert all("away" in refusal(debug, name, context="hover") for name in ("away", "c10::away"))
    assert "green" in refusal(debug, "green", context="hover")


def test_assignments_are_those_that_the_program_sees(debug):
    run_to(debug, TYPES.at("look"))
    scope = {"variablesReference": debug.scopes()["Locals"]["variablesReference"], "name": "total"}

    assert "is a number" in refusal(debug, 'total = "x"')
    assert "is a number" in refusal(debug, "total += pointer")
    assert "is a number" in debug.client.refusal("setVariable", scope | {"value": "pointer"})
    assert "a string" in refusal(debug, "text = 5")
    assert debug.set_variable("text", '"longer than the inline buffer, é"').endswith('buffer, é"')
    assert debug.evaluate('ages["ada"] = 37', context="repl") == "37"
    assert debug.evaluate("half = 2.5", context="repl") == "2.5"
    counted = {"variablesReference": debug.evaluation("pointer,3")["variablesReference"]}
    debug.client.request("setVariable", counted | {"name": "[1]", "value": "-4"})

    assert debug.finish() == 0
    assert debug.output() == "longer than the inline buffer, é 0.5 37 4100 2 -4\n0\n"


def test_a_variable_is_marked_until_its_line_has_run(debug):
    places = [TYPES.at(name) for name in ("name", "loop", "body", "twice", "return")]
    call(debug, library(TYPES), "declare()", *places)
    debug.wait_stop()

    assert debug.locals() == {"sum": "0", "name": UNSET}
    assert debug.evaluate("name", context="hover") == UNSET
    assert "not yet initialized" in refusal(debug, "py name")
    debug.resume()
    assert debug.locals() == {"sum": "0", "name": '"unset"', "turn": UNSET}
    debug.resume()
    debug.set_breakpoints(TYPES, *places[3:])
    assert debug.step_over().where == "library_types.cpp:loop"
    assert debug.locals()["turn"] == "0"
    debug.resume()
    assert debug.locals("declare")["one"] == "1"
    debug.resume()
    assert (debug.locals("declare")["two"], debug.locals("declare")["result"]) == ("2", UNSET)
    debug.resume()
    assert debug.locals()["result"] == "6"


def test_a_users_own_printer(debug):
    script = Source(f"values/money_{debug.backend}.py").path
    command = {"gdb": f"source {script}", "lldb": f"command script import {script}"}[debug.backend]
    code = f"import ctypes; ctypes.CDLL({str(library(TYPES))!r}).look()"
    debug.run_to(TYPES.at("look"), code=code, setupCommands=[{"text": command}])

    assert debug.locals()["price"] == "$2.50"
    assert debug.values(debug.variables()["price"]) == {"cents": "250"}


@pytest.mark.parametrize("marker", ["emit", "generate"])
def test_members_behind_a_stream_in_a_base_from_another_unit(debug, marker):
    sources = [Source(f"values/generator/{name}.cpp") for name in ("source", "language", "host")]
    run_to(debug, sources[-1].at(marker), "generate()", toolchain.library("host", *sources) / "libhost.so")
    members = debug.values(debug.variables()["this" if marker == "emit" else "host"])

    if "[members]" in members:
        assert (debug.backend, marker) == ("lldb", "generate")
        assert "lost the layout" in refusal(debug, "host.indent")
    else:
        stream = '"int main("' if marker == "emit" else '""'
        assert members == {"declarations": '""', "stream": stream, "indent": "7", "version": "11"}


def test_fortran_arrays_keep_their_bounds(debug):
    source = Source("values/bounds.f90")
    command = [toolchain.tool("gfortran"), "-g", "-shared", "-fPIC", source, "-o", "bounds.so"]
    built = toolchain.cached("bounds", [source], command, lambda folder: toolchain.run(*command, cwd=folder))
    run_to(debug, source.at("look"), path=built / "bounds.so")
    variables = debug.variables(debug.frames()[1])

    if debug.backend == "lldb":
        (note,) = variables.values()
        assert note["value"] == refusal(debug, "plain") == refusal(debug, "py plain")
        assert note["value"].startswith("lldb cannot read Fortran's variables. Use gdb")
        return
    assert debug.values(variables["plain"]) == {"(1)": "10", "(2)": "20", "(3)": "30"}
    assert debug.values(variables["shifted"]) == {"(-1)": "11", "(0)": "21", "(1)": "31"}
    assert debug.values(variables["grown"]) == {"(2)": "5", "(3)": "6"}
    assert debug.values(debug.children(variables["table"])["(:,3)"]) == {"(1)": "13", "(2)": "23"}
    sections = debug.locals()
    assert (sections["both"], sections["backwards"]) == ("{{23, 13}, {21, 11}}", "{30, 20, 10}")
    assert "assumed size" in sections["open_ended"]
    assert debug.evaluate("py both") == "[[23, 13], [21, 11]]"


def test_rusts_vectors_and_strings(debug):
    source = Source("values/owned.rs")
    run_to(debug, source.at("look"), path=toolchain.rust_library("owned", source) / "libowned.so")
    expected = {
        "numbers": "{1, 2.5}",
        "text": '"héllo"',
        "words": '{"héllo", ""}',
        "part": '"llo"',
        "maybe": "3",
        "named": '"héllo"',
    }
    shown = debug.locals()

    assert {name: shown[name] for name in expected} == expected
    assert debug.evaluate("tail[0]") == "2.5"
    assert debug.evaluate("py text.upper()") == "'HÉLLO'"


@pytest.mark.backend("lldb")
def test_an_optional_is_opened_without_lldbs_compiler(debug):
    run_to(debug, TYPES.at("print"))

    assert (debug.evaluate("*some", "look"), debug.evaluate("some->y", "look")) == (LINES["some"], "6")
    assert "empty" in refusal(debug, "*none", "look")
