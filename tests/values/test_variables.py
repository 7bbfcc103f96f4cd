"""Scopes, variables and expressions follow the language of the selected frame."""

import pytest

from dap_proxy.arch import cpu
from tests.harness import toolchain
from tests.harness.markers import Source

VALUES = Source("values/values.cpp")
SHOW = Source("values/show.py")

PYTHON_LOCALS = {
    "argument": "'given'",
    "number": "42",
    "huge": repr(2**80),
    "negative": "-7",
    "real": "1.0",
    "flag": "True",
    "nothing": "None",
    "text": "'héllo'",
    "wide": repr("snake \U0001f40d"),
    "data": repr(b"\x00ab"),
    "items": "[1, 'two', 3.0]",
    "pair": "(1, 2)",
    "table": "{'key': [1, 2]}",
}


@pytest.fixture
def values():
    return [toolchain.extension("values", VALUES)]


def check_native_frame(debug):
    assert next(iter(debug.scopes("inspect"))) == "Locals"
    variables = debug.variables("inspect")
    assert "callback" in variables
    assert (variables["count"]["value"], variables["count"]["type"]) == ("3", "int")
    assert variables["text"]["value"] == '"héllo"'
    assert debug.values(variables["point"]) == {"x": "4", "y": "2.5"}
    assert debug.values(variables["pointer"]) == {"x": "4", "y": "2.5"}
    assert debug.values(variables["words"]) == {"[0]": '"one"', "[1]": '"two"'}
    ages = debug.children(variables["ages"])
    shown = str(
        [(name, one["value"], one["variablesReference"] and debug.values(one)) for name, one in ages.items()]
    )
    assert all(part in shown for part in ("ada", "36", "alan", "41")), shown
    assert variables["many"]["indexedVariables"] == 100_000
    page = debug.values(variables["many"], filter="indexed", start=99_000, count=2)
    assert page == {"[99000]": "99000", "[99001]": "99001"}

    assert debug.evaluate("count * 2 + pointer->x", "inspect") == "10"
    assert debug.evaluate("point.y", "inspect", "hover") == "2.5"
    assert debug.values(debug.evaluation("*pointer", "inspect", "hover"))["x"] == "4"
    assert debug.evaluate("count > 2 && point.x == 4", "inspect", "repl") == "true"
    unknown = {"expression": "no_such_name", "frameId": debug.frame("inspect").id, "context": "watch"}
    assert "no_such_name" in debug.client.refusal("evaluate", unknown)


def check_python_frame(debug):
    scopes = debug.scopes("main")
    assert next(iter(scopes)) == "Locals"
    assert debug.values(scopes["Globals"])["LIMIT"] == "99"
    variables = debug.variables("main")
    assert {name: variables[name]["value"] for name in PYTHON_LOCALS} == PYTHON_LOCALS
    assert "result" not in variables
    assert "Widget" in variables["widget"]["value"]
    assert len(variables["many"]["value"]) < 10_000
    assert len(variables["cycle"]["value"]) < 1000
    assert "'two'" in debug.values(variables["items"]).values()
    assert "[1, 2]" in debug.values(variables["table"]).values()

    assert debug.evaluate("[item * 2 for item in pair]", "main") == "[2, 4]"
    assert debug.evaluate("text", "main", "hover") == "'héllo'"
    assert debug.evaluate("number + LIMIT", "main", "repl") == "141"
    unknown = {"expression": "no_such_name", "frameId": debug.frame("main").id, "context": "watch"}
    assert "no_such_name" in debug.client.refusal("evaluate", unknown)


@pytest.mark.parametrize("place", [VALUES.at("ready"), SHOW.at("callback")], ids=["native", "python"])
def test_both_languages_read_and_write_at_either_stop(debug, values, place):
    debug.run_to(place, SHOW, path=values)

    check_native_frame(debug)
    check_python_frame(debug)

    assert debug.set_variable("count", "8", "inspect") == "8"
    point = debug.variables("inspect")["point"]
    debug.children(point)
    member = {"variablesReference": point["variablesReference"], "name": "x", "value": "9"}
    debug.client.request("setVariable", member)
    assert debug.set_variable("number", "40 + 3", "main") == "43"
    assert debug.locals("inspect")["count"] == "8"
    assert debug.finish() == 0
    assert debug.output() == "python\n(8, 9) 43\n"


def test_one_name_in_two_languages_and_references_that_expire(debug, values):
    debug.launch(SHOW, path=values, breakpoints=[SHOW.at("callback"), VALUES.at("return")])
    debug.wait_stop()

    assert debug.evaluate("count", "callback") == "'python'"
    assert debug.evaluate("count", "inspect") == "3"
    command = {"gdb": f"info registers {cpu.PC}", "lldb": f"register read {cpu.PC}"}[debug.backend]
    assert cpu.PC in debug.evaluate(f"-exec {command}", "inspect", "repl") + debug.output("console")
    old = debug.scopes("inspect")["Locals"]["variablesReference"]

    debug.resume()
    assert debug.scopes("inspect")["Locals"]["variablesReference"] != old
    assert f"no variable {old} at this stop" in debug.client.refusal("variables", {"variablesReference": old})


@pytest.mark.backend("lldb")
def test_libcxx_containers_are_readable(debug):
    built = toolchain.extension("values", VALUES, compiler=toolchain.CLANG, flags=["-stdlib=libc++"])
    debug.run_to(VALUES.at("ready"), SHOW, path=[built])

    check_native_frame(debug)
