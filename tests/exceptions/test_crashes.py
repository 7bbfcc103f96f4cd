"""Fatal signals and sanitizer reports stop the program, and other signals reach it."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.trouble import (
    CASES,
    CRASH,
    CRASH_CALLERS,
    FAULTS,
    TRAP_SIGNAL,
    exception_info,
    faults,
    focus,
)

full = pytest.mark.full


@pytest.mark.parametrize(
    ("case", "name", "cause"),
    [
        ("segv", "SIGSEGV", "nothing is mapped at address 0x40$"),
        ("failed_assert", "SIGABRT", "Assertion `value < 0' failed"),
        pytest.param("terminate", "SIGABRT", "std::runtime_error: nobody catches this", marks=full),
        pytest.param("bus", "SIGBUS", "address 0x[0-9a-f]+000 is past the end of a mapped file", marks=full),
        pytest.param("divide", "SIGFPE", "division by zero", marks=[full, pytest.mark.x86_64]),
        pytest.param("illegal", "SIGILL", "rejects the instruction at 0x", marks=full),
        pytest.param("double_free", "SIGABRT", "double free", marks=full),
    ],
)
def test_crash_stops_in_the_users_frame(debug, case, name, cause):
    # faulthandler has a handler, which raises the signal a second time. That makes one stop in all.
    debug.launch(CRASH, case, path=faults(), pythonArgs=["-X", "faulthandler"] * (case == "segv"))

    stop = debug.wait_stop()

    info = exception_info(debug)
    assert (stop.reason, info["exceptionId"]) == ("exception", name)
    assert re.search(cause, info["description"])
    assert focus(debug).where == f"faults.cpp:{case}"
    assert debug.places()[-2:] == CRASH_CALLERS
    assert debug.locals(focus(debug))["value"] == "7"
    assert debug.locals("provoke").items() >= {"label": "'héllo'", "sizes": "[1, 2.5]"}.items()
    assert debug.finish() == 128 + signal.Signals[name]
    assert debug.output("stderr").count("Fatal Python error") == (case == "segv")
    assert len(debug.client.events("stopped")) == 1


@full
def test_program_goes_on_from_its_own_trap_instruction(debug):
    debug.launch(CRASH, "trap", path=faults())

    assert debug.wait_stop().where == "faults.cpp:trap"
    assert exception_info(debug)["exceptionId"] == "SIGTRAP"
    assert debug.finish() == 0


@full
@pytest.mark.parametrize("way", ["continue", "step", "breakpoint"])
def test_builtin_trap_ends_the_program(debug, way):
    places = [FAULTS.at("before_trap"), *[FAULTS.at("builtin_trap")] * (way == "breakpoint")]
    debug.launch(CRASH, "builtin_trap", path=faults(), breakpoints=places)
    stop = debug.wait_stop()

    for _ in range(3):
        if stop.reason != "exception":
            stop = debug.step_over() if way == "step" else debug.resume()

    assert (stop.where, exception_info(debug)["exceptionId"]) == ("faults.cpp:builtin_trap", TRAP_SIGNAL.name)
    assert debug.finish() == 128 + TRAP_SIGNAL


def processor_seconds(pid):
    """Unlike the time of day, this does not depend on how busy the machine is."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def top_at_once(debug):
    """What an editor asks for first."""
    thread = debug.client.wait(lambda: debug.client.events("stopped"), "the crash")[0]["threadId"]
    start = processor_seconds(debug.client.process.pid)
    debug.threads()
    top = debug.frames(thread, levels=20)
    assert processor_seconds(debug.client.process.pid) - start < 1.5
    debug.wait_stop()
    return top


@full
def test_crash_under_100_000_python_frames(debug):
    debug.launch(CASES, "deep_crash", path=faults())

    top = top_at_once(debug)

    assert [frame.where for frame in top] == [
        "faults.cpp:segv",
        "faults.cpp:segv_call",
        *["cases.py:sink"] * 18,
    ]
    assert debug.locals(top[3])["depth"] == "99999"
    debug.begin("next")
    assert debug.wait_exit() == 128 + signal.SIGSEGV


@pytest.mark.parametrize(
    ("program", "case"), [(CRASH, "overflow"), pytest.param(CASES, "crash_on_thread", marks=full)]
)
def test_stack_overflow_is_named_and_shows_its_top_at_once(debug, program, case):
    debug.launch(program, case, path=faults())

    top = top_at_once(debug)

    assert [frame.name for frame in top] == ["descend"] * 20
    assert "stack overflow" in exception_info(debug)["description"]
    assert int(debug.locals(top[1])["depth"]) > (100_000 if case == "overflow" else 10_000)
    assert debug.finish() == 128 + signal.SIGSEGV


@pytest.mark.parametrize(
    ("case", "options", "name", "cause", "status"),
    [
        ("overrun", "", "AddressSanitizer", "heap-buffer-overflow", 1),
        pytest.param("double_free", "abort_on_error=1", "AddressSanitizer", "double-free", 134, marks=full),
        pytest.param("segv", "", "SIGSEGV", "0x40", 1, marks=full),
    ],
)
def test_address_sanitizer_stops_once(debug, case, options, name, cause, status):
    runtime = toolchain.run(toolchain.tool("g++"), "-print-file-name=libasan.so").strip()
    env = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": f"detect_leaks=0:{options}"}
    debug.launch(CRASH, case, path=faults("-fsanitize=address"), env=env)

    debug.wait_stop()

    info = exception_info(debug)
    assert info["exceptionId"] == name
    assert cause in info["description"]
    assert focus(debug).where == f"faults.cpp:{case}"
    assert debug.places()[-2:] == CRASH_CALLERS
    assert debug.locals(focus(debug))["value"] == "7"
    assert debug.locals("provoke")["label"] == "'héllo'"
    assert debug.finish() == status
    assert "ERROR: AddressSanitizer" in debug.output("stderr")


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_other_signals_reach_the_program(debug, version):
    python = toolchain.interpreter(version)
    debug.run_to(FAULTS.at("balance"), CASES, "signals", python=python, path=faults(python=python))

    os.kill(debug.pid, signal.SIGINT)
    assert debug.evaluate("len('abc')", "signals") == "3"
    debug.begin("continue")
    debug.wait_output("ready")
    os.kill(debug.pid, signal.SIGINT)

    assert debug.wait_exit() == 128 + signal.SIGTERM
    assert debug.output() == "SIGUSR1\ninterrupted\nready\ninterrupted\n"
