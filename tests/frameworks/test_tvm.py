"""The stock TVM wheel, which names only its exported functions."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(600)]


def test_placeholder_stops_with_its_python_caller(debug):
    program = Source("frameworks/tvm_placeholder.py")
    debug.launch(program, python=toolchain.frameworks_python(), breakpoints=["tvm::te::placeholder"])

    assert debug.wait_stop(timeout=180).frame.name == "tvm::te::placeholder"

    assert debug.stack()[-2:] == [
        "declare tvm_placeholder.py:placeholder",
        "<module> tvm_placeholder.py:main",
    ]
    assert debug.locals("declare")["size"] == "16"
    assert debug.finish() == 0


def test_the_stack_of_a_crash_goes_on_through_a_kernel_of_the_jit(debug):
    debug.launch(Source("frameworks/tvm_kernel_crash.py"), python=toolchain.frameworks_python())

    assert debug.wait_stop(timeout=180).event["text"] == "SIGSEGV"

    names = [frame.name for frame in debug.frames()]
    assert any(name.startswith("libtvm_compiler.so") for name in names)
    assert not [name for name in names if name.startswith("[")]
    assert debug.places()[-1] == "tvm_kernel_crash.py:call"
