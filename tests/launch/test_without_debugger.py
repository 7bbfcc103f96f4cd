"""A program that runs on after the session, or that was never debugged."""

import os

import pytest

from tests.harness.markers import Source

LEFT_RUNNING = Source("launch/left_running.py")


@pytest.mark.backend("gdb")
def test_a_program_left_running_can_still_print(debug, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    debug.run_to(LEFT_RUNNING.at("late"), LEFT_RUNNING, "late_output", gate)

    debug.client.request("disconnect", {"terminateDebuggee": False})
    debug.client.hang_up()
    debug.client.process.wait()
    gate.write_text("")

    assert gate.read_text() == "survived"


@pytest.mark.backend("gdb")
def test_threads_are_empty_without_debugging(debug, new_gate):
    debug.launch(code=f"open({os.fspath(new_gate())!r}).read(1)", noDebug=True)

    assert debug.threads() == {}
