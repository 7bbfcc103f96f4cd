"""A breakpoint on autograd's own thread, and the origin of a failed TORCH_CHECK."""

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
