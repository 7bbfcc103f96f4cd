"""A signal that the program handles stops it only if it turns out fatal, or if a filter asks for it."""

import signal

import pytest

from tests.harness.ctypes_calls import library
from tests.harness.markers import Source
from tests.harness.trouble import exception_info, focus

RUNTIME = Source("transparency/runtime.cpp")
SIGNALS = Source("transparency/signals.py")


def test_faults_that_the_program_survives_do_not_stop(debug):
    debug.launch(SIGNALS, library(RUNTIME), exceptions=["uncaught"])

    assert debug.wait_exit() == 0
    assert debug.output() == "3\n"


def test_the_filter_stops_at_each_of_them(debug):
    debug.launch(SIGNALS, library(RUNTIME), exceptions=["handled_signals"])

    stops = [debug.wait_stop(), debug.resume(), debug.resume()]

    assert [stop.where for stop in stops] == ["runtime.cpp:guarded"] * 3
    assert debug.finish() == 0
    assert debug.output() == "3\n"


@pytest.mark.parametrize(
    ("way", "status"), [("abort", 128 + signal.SIGABRT), ("exit", 9), ("default", 128 + signal.SIGSEGV)]
)
def test_a_handler_that_gives_up_stops_once_at_the_faulting_frame(debug, way, status):
    debug.launch(SIGNALS, library(RUNTIME), "wild", env={"GIVE_UP": way})

    assert debug.wait_stop().where == "runtime.cpp:wild"
    assert exception_info(debug)["description"].endswith("nothing is mapped at address 0x40")
    assert debug.places() == ["runtime.cpp:wild", "signals.py:wild_call"]
    assert debug.locals()["address"] == "64"
    assert debug.finish() == status


def test_an_abort_stops_though_an_earlier_sigabrt_was_survived(debug):
    debug.launch(SIGNALS, library(RUNTIME), "abort")

    debug.wait_stop()

    assert focus(debug).where == "runtime.cpp:abort"
    assert debug.finish() == 128 + signal.SIGABRT
