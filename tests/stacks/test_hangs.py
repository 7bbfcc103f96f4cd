"""Pause, whatever the program is stuck in, and Python on threads that native code has made."""

import time

import pytest

from tests.harness import toolchain
from tests.harness.trouble import CASES, faults


def pause_when_stuck(debug, case):
    debug.launch(CASES, case, path=faults())
    debug.wait_output("ready")
    start = time.monotonic()
    debug.client.request("pause", {"threadId": debug.pid})
    debug.client.wait(lambda: debug.client.events("stopped"), "the pause")
    assert time.monotonic() - start < 1
    assert debug.wait_stop().reason == "pause"


@pytest.mark.parametrize(
    ("case", "native"),
    [
        pytest.param("python_loop", [], marks=pytest.mark.full),
        ("native_loop", ["faults.cpp:spin"]),
        pytest.param("blocking_call", [], marks=pytest.mark.full),
    ],
)
def test_pause_answers_within_a_second(debug, case, native):
    pause_when_stuck(debug, case)

    # The program may not have come back from saying that it is ready.
    while native and debug.places()[:1] != native:
        debug.begin("continue")
        debug.pause()
    assert debug.places() == [*native, f"cases.py:{case}", "cases.py:main"]
    assert debug.evaluate("sys.argv[1]", case) == repr(case)
    if native:
        assert debug.threads() == {debug.pid: "MainThread [holds the GIL]"}
    debug.begin("continue")
    assert debug.pause().reason == "pause"


def test_deadlock_between_the_gil_and_a_mutex(debug):
    pause_when_stuck(debug, "deadlock")

    threads = {name: tid for tid, name in debug.threads().items()}
    assert threads.keys() == {"MainThread [holds the GIL]", "worker [waits for the GIL]"}
    assert debug.places() == ["faults.cpp:wants_mutex", "cases.py:deadlock", "cases.py:main"]
    worker = threads["worker [waits for the GIL]"]
    assert debug.places(worker) == ["faults.cpp:wants_gil", "cases.py:worker"]
    assert debug.evaluate("work.__name__", "deadlock") == "'work'"


@pytest.mark.parametrize(
    "version",
    [pytest.param(each, marks=() if each == "3.10" else pytest.mark.full) for each in toolchain.VERSIONS],
)
def test_breakpoints_and_steps_on_native_threads(debug, version):
    python = toolchain.interpreter(version)
    debug.launch(
        CASES, "native_threads", python=python, path=faults(python=python), breakpoints=[CASES.at("callback")]
    )

    # Twice on a std::thread, with a new thread state each time, and then on a thread of OpenMP's.
    for number in (1, 2, 3):
        stop = debug.wait_stop()
        assert stop.thread != debug.pid and stop.thread in debug.threads()
        assert debug.places()[:2] == ["cases.py:callback", "faults.cpp:call_back"]
        assert debug.step_over().where == "cases.py:callback_print"
        assert debug.locals()["doubled"] == str(2 * number)
        if number == 2:
            assert debug.step_out().frame.name == "call_back"
        debug.begin("continue")

    assert debug.wait_exit() == 0
    assert debug.output() == "2\n4\n6\n"
