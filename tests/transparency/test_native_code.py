"""A stop does not disturb native code."""

import os
from pathlib import Path

import pytest

from dap_proxy.arch import cpu
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source
from tests.harness.polling import wait_for

UNDISTURBED = Source("transparency/undisturbed.cpp")
EPOLL_WAIT = f"{cpu.syscalls('EPOLL_WAIT', 'EPOLL_PWAIT')[0]:d} "
RUNTIME = Source("transparency/runtime.cpp")


@pytest.mark.parametrize("is_fiber", [False, True], ids=["signal stack", "fiber"])
def test_a_small_stack_is_not_overrun(debug, is_fiber):
    call(debug, library(UNDISTURBED), f"on_small_stack({is_fiber})", UNDISTURBED.at("cramped"))
    debug.wait_stop()

    assert "ctypes" in debug.locals("<module>")
    assert debug.finish() == 0
    assert debug.output() == "0\n"


def test_a_stop_does_not_make_another_threads_epoll_fail(debug, new_gate):
    gate = new_gate()
    call(
        debug, library(UNDISTURBED), f"beside_epoll(os.open({os.fspath(gate)!r}, 0))", UNDISTURBED.at("wake")
    )
    threads = Path(f"/proc/{debug.pid}/task")
    wait_for(
        lambda: any(it.read_text().startswith(EPOLL_WAIT) for it in threads.glob("*/syscall")), "the wait"
    )

    gate.release()

    assert debug.wait_stop().where == "undisturbed.cpp:wake"
    assert debug.finish() == 0
    assert debug.output() == "1\n"


@pytest.mark.parametrize("way", [0, 1, 2], ids=["vfork", "the system call clone", "the function clone"])
def test_a_child_that_starts_during_a_step_is_unharmed(debug, way):
    call(debug, library(RUNTIME), f"start_child({way})", RUNTIME.at("start"))
    debug.wait_stop()

    assert debug.step_over().where == "runtime.cpp:started"

    assert debug.finish() == 0
    assert debug.output() == f"{7 << 8}\n"
