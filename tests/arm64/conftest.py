"""dap-proxy's modules as an arm64 machine would import them, for the tests that need no guest."""

import importlib
import os
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

_MODULES = (
    *("arch.assembler", "arch.cpu", "binary.elf", "process.backtrace", "process.libraries", "process.memory"),
    *(f"arch.aarch64.{it}" for it in ("branches", "detour", "encoding", "epilogue", "filter_code", "flow")),
    "arch.aarch64.results",
    "binary.relocations",
    "cpython.layout",
)


@pytest.fixture(scope="session")
def arm() -> SimpleNamespace:
    """By the last part of their names."""
    machine = os.uname_result((*os.uname()[:4], "aarch64"))
    with mock.patch.dict(sys.modules), mock.patch("os.uname", return_value=machine):
        for name in [name for name in sys.modules if name.partition(".")[0] == "dap_proxy"]:
            del sys.modules[name]
        found = {name.rpartition(".")[2]: importlib.import_module(f"dap_proxy.{name}") for name in _MODULES}
    return SimpleNamespace(**found)
