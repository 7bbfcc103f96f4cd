"""PyTorch: autograd's own thread, a failed TORCH_CHECK, Dynamo, and torch.distributed's pdb."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Breakpoint
from tests.harness.trouble import exception_info

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(600)]

TROUBLE = Source("frameworks/torch_trouble.py")
SLOW = 180


def test_autograd_thread_and_torch_check(debug):
    innermost = Breakpoint(TROUBLE.at("backward"), condition="context.depth == 0")
    debug.launch(
        TROUBLE, python=toolchain.frameworks_python(), breakpoints=[innermost], exceptions=["uncaught"]
    )

    stop = debug.wait_stop(SLOW)
    assert (stop.where, stop.thread != debug.pid) == ("torch_trouble.py:backward", True)
    assert any("Engine::thread_main" in frame.name for frame in debug.frames())
    debug.step_over()
    assert debug.locals()["depth"] == "0"

    debug.begin("continue")
    assert debug.wait_stop(SLOW).where == "torch_trouble.py:mismatch"
    info = exception_info(debug)
    [origin] = info["details"]["innerException"]
    assert "cannot be multiplied" in info["description"]
    assert origin["typeName"] == "c10::Error"
    assert "structured_mm::meta" in origin["stackTrace"]
    assert "Thrown in C++ as c10::Error, in at::meta::structured_mm::meta" in info["description"]
    assert debug.finish() == 1


def test_dynamo_compiles_neither_the_agent_nor_a_watch(debug):
    program, python = Source("frameworks/graphs.py"), toolchain.frameworks_python()
    debug.launch(program, python=python, breakpoints=[program.at("between")])
    debug.wait_stop(SLOW)

    assert debug.locals()
    assert "1" in debug.evaluate("largest(torch.ones(2))")

    debug.set_breakpoints(program)
    debug.begin("continue")
    assert debug.wait_exit(SLOW) == 0
    assert debug.output() == toolchain.undebugged(program, python=python)


def test_a_distributed_breakpoint_stops_in_the_editor(debug):
    program = Source("frameworks/rank_breakpoint.py")
    debug.launch(program, python=toolchain.frameworks_python(), env={"GLOO_SOCKET_IFNAME": "lo"})

    assert debug.wait_stop(SLOW).where == "rank_breakpoint.py:asked"

    assert debug.finish() == 0
    assert debug.output().endswith("went on\n")
