"""Classes that stand for one of their members, and C++ names that Python has too."""

from tests.harness.ctypes_calls import library
from tests.harness.markers import Source
from tests.harness.story import Breakpoint
from tests.harness.views import refusal

WRAPPERS = Source("values/wrappers.cpp")


def run_to(debug, target):
    code = "import ctypes; limit = count = unconvertible = look = 'global'\n"
    debug.run_to(target, code=f"{code}ctypes.CDLL({str(library(WRAPPERS))!r}).look()")
    debug.set_breakpoints(WRAPPERS)


def test_lines_and_what_python_gets(debug):
    run_to(debug, WRAPPERS.at("look"))
    expected = {
        "shared": ("{7, 7} (use count 1)", "[7, 7]"),
        "reference": ("{1, 2.5}", "[1.0, 2.5]"),
        "either": ('"text"', "'text'"),
        "atomic": ("4", "4"),
        "stack": ("{1, 2}", "[1, 2]"),
        "values": ("{1, 2}", "[1.0, 2.0]"),
        "repeated": ("{[1] = 2, [1] = 3}", "[(1, 2), (1, 3)]"),
        "name": ('"ada"', "'ada'"),
    }
    shown = debug.locals()

    assert {name: (shown[name], debug.evaluate(f"py {name}")) for name in expected} == expected
    assert shown["base"] == "{own = 1, added = 2} (use count 1)"
    assert debug.evaluate("py limit, count, pointer['key'], look") == "(77, 9, [1, 2], 'global')"
    assert "cannot be given" in refusal(debug, "py unconvertible")


def test_expressions_whose_functions_the_program_lacks(debug):
    run_to(debug, Breakpoint(WRAPPERS.at("look"), "(*some).points == 26"))
    expected = {
        "turn": "1",
        "some.value().points + some->points": "52",
        "some.has_value() && !none.has_value()": "true",
        "reals.front() + reals.back()": "3.5",
        'pointer->at("key")[1]': "2",
        "(float)half": "0.5",
        "*data@2": "{1, 2.5}",
    }

    assert {text: debug.evaluate(text) for text in expected} == expected
    assert debug.evaluate("data,[turn + 1]") == debug.evaluate("data,2")
    element = debug.children(debug.evaluation("data,2"), filter="indexed")["[1]"]
    assert debug.evaluate(element["evaluateName"]) == "2.5"
    assert "empty" in refusal(debug, "none.value().points")
    assert "has no type" in refusal(debug, "lists[{1}]")
    assert "no code for that call" in refusal(debug, "stack.top()")
    assert "is a number" in refusal(debug, '(total = "x" + 1)')
    assert "is a pointer" in refusal(debug, "data = 1.5")
    assert debug.evaluate('lists["key"][0] = 5', context="repl") == "5"
    assert debug.set_variable("name", '"alan"') == '"alan"'
    assert debug.finish() == 0
    assert debug.output() == "alan 5 0.5 1\n"
