"""Step Into Target and Jump to Cursor, in both languages."""

import pytest

from tests.harness import toolchain
from tests.harness.engines import each_engine
from tests.harness.markers import Source

SCRIPT, NATIVE, TEST = (Source(f"steps/{name}") for name in ("aims.py", "aims.cpp", "aims_test.py"))

one_backend = pytest.mark.backend("gdb")


def run_to(debug, place, way, python=None):
    python = toolchain.interpreter(python) if python else toolchain.PYTHON
    path = [toolchain.extension("aims_native", NATIVE, python=python)]
    return debug.run_to(place, SCRIPT, way, path=path, python=python, pythonArgs=["-Werror"])


def targets(debug, frame=None):
    found = debug.client.request("stepInTargets", {"frameId": debug.frame(frame).id})["targets"]
    return {each["label"]: each["id"] for each in found}


def step_into(debug, label):
    debug.client.request("stepIn", {"threadId": debug.stop.thread, "targetId": targets(debug)[label]})
    return debug.wait_stop().where


def resume_at(debug, source, marker):
    debug.set_breakpoints(source, source.at(marker))
    assert debug.resume().frame.place == source.at(marker)
    debug.set_breakpoints(source)


def place(source, marker):
    return {"source": {"path": source}, "line": source.at(marker).line}


def goto(debug, source, marker):
    [target] = debug.client.request("gotoTargets", place(source, marker))["targets"]
    return {"threadId": debug.stop.thread, "targetId": target["id"]}


def jump(debug, source, marker):
    debug.client.request("goto", goto(debug, source, marker))
    assert debug.wait_stop().reason == "goto"
    return debug.stop.where


@one_backend
@each_engine
def test_step_into_one_call_of_a_python_line(debug, python):
    run_to(debug, SCRIPT.at("nested"), "calls", python)
    assert list(targets(debug)) == ["inner", "inner (call 2)", "outer"]
    assert targets(debug, "<module>") == {}
    assert (step_into(debug, "inner (call 2)"), debug.evaluate("x")) == ("aims.py:inner", "11")
    debug.step_out()
    assert list(targets(debug)) == ["outer"]
    assert step_into(debug, "outer") == "aims.py:outer"

    resume_at(debug, SCRIPT, "mixed")
    assert list(targets(debug)) == ["inner", "native.twice", "native.twice (call 2)"]
    assert step_into(debug, "native.twice (call 2)") == "aims.cpp:twice"
    assert debug.evaluate("py argument") == "4"

    resume_at(debug, SCRIPT, "long")
    assert list(targets(debug))[-3:] == ["len", "box.get", "outer"]
    # It has no code to land in, so the step ends where it returns.
    assert step_into(debug, "len") == f"aims.py:{SCRIPT.at('long').line + 1}"
    resume_at(debug, SCRIPT, "skipped")
    assert step_into(debug, "inner") == "aims.py:end"
    assert debug.finish() == 0
    assert debug.output() == "16 8 5 False 84\n"


@one_backend
@each_engine
def test_step_into_the_outer_call_of_a_statement_of_several_lines(debug, python):
    run_to(debug, SCRIPT.at("long"), "calls", python)
    debug.set_breakpoints(SCRIPT)

    assert (step_into(debug, "outer"), debug.evaluate("x, y")) == ("aims.py:outer", "(2, 1)")


def test_step_into_a_python_call_after_a_step_out_of_native_code(debug):
    run_to(debug, NATIVE.at("twice"), "calls")
    debug.set_breakpoints(NATIVE)

    assert debug.step_out().where == "aims.py:mixed"
    assert list(targets(debug)) == ["native.twice"]
    assert (step_into(debug, "native.twice"), debug.evaluate("py argument")) == ("aims.cpp:twice", "4")


@one_backend
@pytest.mark.full
def test_the_calls_of_an_assertion_that_pytest_has_rewritten(debug):
    path = [toolchain.extension("aims_native", NATIVE)]
    debug.run_to(TEST.at("assertion"), None, "-pno:cacheprovider", TEST, module="pytest", path=path)

    assert list(targets(debug)) == ["box.get", "outer"]
    assert step_into(debug, "outer") == "aims.py:outer"


def test_step_into_one_call_of_a_native_line(debug):
    run_to(debug, NATIVE.at("nested"), "calls")
    assert list(targets(debug)) == ["aims::inner", "aims::inner (call 2)", "aims::outer"]
    code = {"memoryReference": debug.stop.frame.raw["instructionPointerReference"], "instructionCount": 8}
    listing = debug.client.request("disassemble", code)["instructions"]
    assert any(each["instruction"].endswith(" <aims::inner>") for each in listing)
    assert (step_into(debug, "aims::inner (call 2)"), debug.evaluate("x")) == ("aims.cpp:inner", "2")

    resume_at(debug, NATIVE, "pointer")
    assert (step_into(debug, "(a call through a pointer)"), debug.evaluate("x")) == ("aims.cpp:inner", "27")
    resume_at(debug, NATIVE, "library")
    assert step_into(debug, "PyLong_FromLong").startswith("aims.cpp:")
    assert debug.stop.frame.name == "aims::chain"
    assert "There is no call" in debug.client.refusal("stepIn", {"threadId": debug.pid, "targetId": 1})
    assert debug.finish() == 0
    assert debug.output() == "16 8 5 False 84\n"


@one_backend
@each_engine
def test_jump_in_python(debug, python):
    run_to(debug, SCRIPT.at("second"), "jumps", python)
    for marker in ("head", "inner", "call_jumps"):
        assert "which is jumps" in debug.client.refusal("gotoTargets", place(SCRIPT, marker))
    assert "which is jumps" in debug.client.refusal("gotoTargets", place(NATIVE, "one"))
    assert "for loop" in debug.client.refusal("goto", goto(debug, SCRIPT, "in_loop"))

    assert jump(debug, SCRIPT, "third") == "aims.py:third"
    assert jump(debug, SCRIPT, "comment") == "aims.py:second"
    assert jump(debug, SCRIPT, "first") == "aims.py:first"
    assert debug.resume().where == "aims.py:second"
    assert jump(debug, SCRIPT, "last") == "aims.py:last"
    assert debug.step_over().where == "aims.py:call_jumps"
    assert "Step Over, and then jump" in debug.client.refusal("gotoTargets", place(SCRIPT, "call_jumps"))
    assert debug.finish() == 0
    assert debug.output().startswith("first first ")
    assert debug.output("stderr") == ""


def test_jump_in_native_code(debug):
    run_to(debug, NATIVE.at("ten"), "jumps")
    assert "which is aims::trail" in debug.client.refusal("gotoTargets", place(NATIVE, "inner"))

    assert jump(debug, NATIVE, "one") == "aims.cpp:one"
    assert (debug.resume().where, debug.evaluate("sum")) == ("aims.cpp:ten", "2")
    assert debug.step_over().where == "aims.cpp:hundred"
    # The breakpoint on the line that it jumps to has had its stop.
    assert jump(debug, NATIVE, "ten") == "aims.cpp:ten"
    assert debug.places()[:2] == ["aims.cpp:ten", "aims.py:native"]
    assert debug.finish() == 0
    assert debug.output() == "first second a b 122 third\n"
