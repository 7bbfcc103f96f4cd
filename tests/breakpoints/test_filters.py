"""Native conditions and hit counts that are tested inside the program.

The large counts would take a debugger hours, so those tests end only if a filter does the work.
"""

import ctypes
import random
import re

import pytest

from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.story import Breakpoint
from tests.harness.toolchain import CLANG, CLANG_O2, GCC, GCC_O2

HOT = Source("breakpoints/hot.cpp")
MANY = 5_000_000
compilers = pytest.mark.parametrize(
    "compiler",
    [GCC, GCC_O2, *(pytest.param(each, marks=pytest.mark.full) for each in (CLANG, CLANG_O2))],
    ids=str,
)


def undebugged(compiler, function, count):
    return f"{getattr(ctypes.CDLL(library(HOT, compiler)), function)(count)}\n"


@compilers
@pytest.mark.parametrize(
    ("function", "marker", "condition"),
    [
        ("sum", "sum", f"i == {MANY}"),
        ("members", "member", f"i * small == -7 * {MANY}L && values[2] > limit - 6 && colour == GREEN"),
        pytest.param("inlined", "square", f"i == {MANY}", marks=pytest.mark.full),
    ],
    ids=["local", "members", "inlined"],
)
def test_a_condition_stops_at_the_right_pass_and_changes_nothing(
    debug, compiler, function, marker, condition
):
    call(debug, library(HOT, compiler), f"{function}({2 * MANY})", Breakpoint(HOT.at(marker), condition))

    assert debug.wait_stop().where == f"hot.cpp:{marker}"
    assert debug.evaluate("i") == str(MANY)
    assert debug.finish() == 0
    assert debug.output() == undebugged(compiler, function, 2 * MANY)


def test_captures_and_vectors(debug):
    condition = f"i * step >= {MANY} && weights[i & 3] > 3 && weights.size() == 4"
    call(debug, library(HOT), f"captures({MANY})", Breakpoint(HOT.at("capture"), condition))

    debug.wait_stop()
    assert debug.evaluate("i") == str(MANY // 2 + 3)


@pytest.mark.parametrize(
    ("condition", "hits", "passes"),
    [
        (None, f"{MANY}", [MANY - 1]),
        (None, f"%{MANY // 2}", [MANY // 2 - 1, MANY - 1]),
        ("i % 2", f">{MANY // 2 - 2}", [MANY - 3, MANY - 1]),
    ],
)
def test_hit_counts(debug, condition, hits, passes):
    call(debug, library(HOT), f"sum({MANY})", Breakpoint(HOT.at("sum"), condition, hits, "{i}"))

    assert debug.wait_exit() == 0
    assert list(map(int, debug.output("console").split())) == passes


@pytest.mark.parametrize("compiler", [GCC, pytest.param(GCC_O2, marks=pytest.mark.full)], ids=str)
def test_the_program_counts_the_same_hits_from_eight_threads(debug, compiler):
    count, every = 200_000, 100_000
    rare = Breakpoint(HOT.at("work"), f"i % {every} == 7 && x > 0.5", log="rare {i}")
    counted = Breakpoint(HOT.at("call_work"), hits=f"%{every}", log="counted")
    call(debug, library(HOT, compiler), f"crowd({count})", rare, counted)

    assert debug.wait_exit() == 0
    assert debug.output() == f"{8 * count} passes\n0\n"
    lines = debug.output("console").splitlines()
    assert sorted(lines) == sorted(
        8 * [f"rare {i}" for i in range(7, count, every)] + ["counted"] * (8 * count // every)
    )


def test_a_pause_finds_no_thread_in_generated_code(debug):
    never = Breakpoint(HOT.at("work"), "x < -1 || i < 0")
    sign = Breakpoint(HOT.at("call_work"), hits="%200000", log="busy")
    call(debug, library(HOT), "crowd(0)", never, sign)
    for _ in range(3):
        seen = debug.output("console").count("busy")
        debug.client.wait(lambda seen=seen: debug.output("console").count("busy") > seen + 1, "progress")
        debug.pause()
        tops = [debug.frames(tid)[0] for tid in debug.threads() if tid != debug.pid]
        assert len(tops) == 8 and not any(frame.name.startswith("0x") for frame in tops), tops
        debug.begin("continue")
    debug.pause()
    worker = next(tid for tid in debug.threads() if tid != debug.pid)
    debug.evaluate("*(bool*)&is_done = 1", debug.frames(worker)[0], "repl")
    debug.set_breakpoints(HOT, never)

    assert debug.finish() == 0
    assert debug.output().endswith(" passes\n0\n")


def test_steps_go_through_a_site_that_has_had_a_filter(debug):
    call(debug, library(HOT), f"sum({MANY})", Breakpoint(HOT.at("sum"), "i == 1000"))
    debug.wait_stop()

    lines = [debug.step_over().frame.place.line - HOT.at("sum").line for _ in range(4)]
    assert lines == [-1, 0, -1, 0]
    assert debug.evaluate("i") == "1002"
    assert debug.step_out().where != "hot.cpp:sum"
    assert debug.finish() == 0
    assert debug.output() == undebugged(GCC, "sum", MANY)


def test_a_bad_pointer_stops_with_the_debuggers_words_and_harms_nothing(debug):
    condition = f"i >= {MANY} && node->next->small > 0"
    call(debug, library(HOT), f"variety({MANY + 1})", Breakpoint(HOT.at("visit"), condition))

    assert debug.wait_stop().reason == "breakpoint"
    assert debug.evaluate("i") == str(MANY)
    assert "failed" in debug.output("console")
    assert debug.finish() == 0
    assert debug.output() == undebugged(GCC, "variety", MANY + 1)


@compilers
def test_an_exception_passes_a_displaced_call(debug, compiler):
    call(debug, library(HOT, compiler), f"throwing({MANY // 10})", Breakpoint(HOT.at("throwing"), "i < 0"))

    assert debug.wait_exit() == 0
    assert debug.output() == f"{MANY // 10_000}\n"


@compilers
def test_a_crash_in_a_displaced_instruction_shows_its_own_line(debug, compiler):
    call(debug, library(HOT, compiler), "crash(9999)", Breakpoint(HOT.at("crash"), "limit < 0"))

    stop = debug.wait_stop()
    assert (stop.reason, stop.where) == ("exception", "hot.cpp:crash")
    assert debug.evaluate("cell") == str(sum(range(5000)))


def test_a_child_inherits_no_filter(debug):
    debug.initialize(supportsStartDebuggingRequest=False)
    call(debug, library(HOT), f"forking({MANY})", Breakpoint(HOT.at("forking"), "pointer->small > 0"))

    assert debug.wait_exit() == 0
    assert debug.output() == "7\n"


# Random conditions

_INTEGERS = (
    "i",
    "u",
    "l",
    "limit",
    "node->small",
    "node->byte",
    "node->first",
    "node->values[i & 3]",
    "BLUE",
)
_FLOATS = ("f", "d", "node->ratio", "0.1", "2.5f")


def _integer(choose, depth):
    if not depth:
        return choose([*_INTEGERS, *_INTEGERS, "3", "-2", "7u", "0x80000000", "'a'"])
    a, b = _integer(choose, depth - 1), _integer(choose, depth - 1)
    return choose(
        [
            f"({a} {choose('+-*&|^')} {b})",
            f"({a} {choose('/%')} {choose(['3', '-5', '7u', 'limit'])})",
            f"({a} >> {choose(['1', '(i & 7)'])})",
            f"{choose('-~!')}({a})",
            f"({choose(['int', 'long', 'char', 'unsigned int'])})({a})",
            "(int)(f * 1.5 + node->small)",
        ]
    )


def _number(choose):
    mixed = f"({choose(_FLOATS)} {choose('+-*')} {choose([*_FLOATS, 'i', 'u', 'node->small'])})"
    return choose([_integer(choose, choose([0, 1, 2])), _integer(choose, 1), choose(_FLOATS), mixed])


def _condition(choose):
    first, second = (
        f"{_number(choose)} {choose(['<', '<=', '>', '>=', '==', '!='])} {_number(choose)}" for _ in "ab"
    )
    guarded = f"node->next && node->next->small < {_integer(choose, 0)}"
    return choose([first, first, f"{first} && {second}", f"{first} || !({second})", guarded])


@compilers
@pytest.mark.parametrize("seed", [1, *(pytest.param(it, marks=pytest.mark.full) for it in (2, 3))])
def test_a_filter_agrees_with_the_debugger(debug, compiler, seed):
    """Each call of `variety` has two logpoints with one condition, and then that condition alone.

    Two breakpoints at one address leave it to the debugger. Alone, a filter decides from the second pass on.
    """
    choose, path = random.Random(seed).choice, library(HOT, compiler)
    conditions = [f"i && ({_condition(choose)})" for _ in range(10)]
    code = f"import ctypes\nwhile True:\n print(ctypes.CDLL({str(path)!r}).variety(12)); breakpoint()"
    debug.launch(code=code)
    debug.wait_stop()

    def turns(*breakpoints):
        debug.set_breakpoints(HOT, *breakpoints)
        before = len(debug.output("console"))
        debug.resume()
        return debug.output("console")[before:].split()

    for condition in conditions:
        logpoint = Breakpoint(HOT.at("visit"), condition, log="{i}")
        assert turns(logpoint, Breakpoint(HOT.at("visit"), "0")) == turns(logpoint), condition
    assert set(debug.output().splitlines(keepends=True)) == {undebugged(compiler, "variety", 12)}
    lowered = re.findall(
        r'"result":\["integer"|json="\[\\"integer', debug.client.files["server log"].read_text()
    )
    assert len(lowered) >= 2 * len(conditions) - 2
