"""Many threads and many requests at once."""

import itertools
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.polling import wait_for
from tests.harness.story import Breakpoint

CROWD = Source("reliability/crowd.py")
CHURN = Source("reliability/churn.py")
WAITING = Source("reliability/waiting.py")
TALLY = Source("reliability/tally.cpp")


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def stops(debug):
    client = debug.client
    while client.wait(lambda: client.untaken("stopped") or client.untaken("terminated"), "a stop"):
        if not client.untaken("stopped"):
            return
        yield debug.wait_stop()


def edit(debug, turn):
    """Puts a breakpoint beside each of the counted two, or takes it away, and does not wait for replies."""
    for source, side in ((CROWD, "python"), (TALLY, "native")):
        wanted = [Breakpoint(source.at(side))]
        if turn % 3:
            wanted.append(Breakpoint(source.at(f"{side}_edited"), condition=f"ticket == -{turn}"))
        arguments = {"source": {"path": source}, "breakpoints": [each.to_json() for each in wanted]}
        yield debug.client.send("setBreakpoints", arguments)


@pytest.mark.parametrize(
    ("version", "rounds"),
    [("3.11", 2), full("3.12", 10), full("3.10", 10), full("3.13", 10), full("3.14", 10)],
)
def test_eight_threads_lose_no_hit_and_repeat_none(debug, version, rounds):
    library = toolchain.library("tally", TALLY) / "libtally.so"
    places = [CROWD.at("python"), TALLY.at("native")]
    debug.launch(CROWD, library, str(rounds), python=toolchain.interpreter(version), breakpoints=places)
    hits, edits = {repr(place): [] for place in places}, []

    for turn, stop in zip(itertools.count(1), stops(debug)):
        assert stop.reason == "breakpoint", debug.output(None)
        hits[stop.where].append(int(debug.locals()["ticket"]))
        if turn % 2:
            edits += edit(debug, turn)
        debug.begin("continue")
        if not turn % 2:
            edits += edit(debug, turn)

    assert debug.wait_exit() == 0
    assert debug.output() == f"{8 * rounds} {8 * rounds}\n"
    for place, tickets in hits.items():
        assert sorted(tickets) == list(range(8 * rounds)), place
    for seq in edits:
        debug.client.result(seq)


def test_a_hit_that_waits_for_its_turn_meets_the_new_condition(debug, new_gate):
    library, gate = toolchain.library("tally", TALLY) / "libtally.so", new_gate()
    debug.launch(WAITING, library, "hit", gate, breakpoints=[WAITING.at("join"), TALLY.at("native")])
    assert debug.wait_stop().where == "waiting.py:join"

    gate.release()
    threads = Path(f"/proc/{debug.pid}/task")
    wait_for(
        lambda: any(each.read_text().startswith("-1 ") for each in threads.glob("*/syscall")),
        "a thread that is held outside any system call",
    )
    debug.set_breakpoints(TALLY, Breakpoint(TALLY.at("native"), "ticket == 6"))

    assert debug.resume().where == "tally.cpp:native"
    assert debug.locals()["ticket"] == "6"
    assert debug.finish() == 0


@pytest.mark.parametrize("times", [1, full(20)])
def test_the_exit_code_is_right_while_threads_are_at_breakpoints(new_debug, times):
    library = toolchain.library("tally", TALLY) / "libtally.so"
    for _ in range(times):
        debug = new_debug()
        debug.launch(WAITING, library, "leave", breakpoints=[Breakpoint(TALLY.at("native"), "ticket == 1")])

        assert debug.wait_exit() == 7


@pytest.mark.parametrize(("version", "turns"), [("3.11", 10), full("3.11", 100), full("3.10", 100)])
def test_tracing_is_switched_while_threads_come_and_go(debug, version, turns):
    debug.run_to(CHURN.at("start"), CHURN, python=toolchain.interpreter(version))
    debug.begin("continue")

    for _ in range(turns):
        debug.set_breakpoints(CHURN, CHURN.at("round"))
        assert debug.wait_stop().where == "churn.py:round"
        debug.set_breakpoints(CHURN)
        debug.begin("continue")


@pytest.mark.backend("gdb")
def test_tracing_is_switched_while_a_thread_state_is_half_made(debug):
    program = Source("reliability/half_made.py")

    debug.run_to(program.at("after"), program, python=toolchain.interpreter("3.11"))

    assert debug.finish() == 0


def test_a_false_condition_that_is_set_under_a_running_thread_never_stops(debug, tmp_path):
    """The hit can be reported in one breath with the answer that the breakpoint is in."""
    library, program = toolchain.library("tally", TALLY) / "libtally.so", tmp_path / "spin.py"
    program.write_text("import ctypes, sys; spin = ctypes.CDLL(sys.argv[1]).tally_for_ever; print(); spin()")
    debug.launch(program, library)
    debug.wait_output("\n")

    for turn in range(1, 61):
        debug.set_breakpoints(TALLY, Breakpoint(TALLY.at("native"), f"ticket == {turn}"))
        debug.set_breakpoints(TALLY)

    assert debug.pause().reason == "pause"
