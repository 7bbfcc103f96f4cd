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
