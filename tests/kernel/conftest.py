"""Kernels that are registered under a prefix of their own."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.harness.toolchain import PYTHON
from tests.kernel.notebook import Notebook, kernel_command


@pytest.fixture(scope="session")
def register(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    @functools.cache
    def install(*options: str) -> Path:
        prefix = tmp_path_factory.mktemp("jupyter")
        done = kernel_command("install", "--prefix", prefix, *options)
        assert done.returncode == 0, done.stderr
        return prefix

    return install


@pytest.fixture
def installed(register: Callable[..., Path], launch_defaults: dict[str, object]) -> Callable[..., Path]:
    """Gives the prefix of a kernel on this test's backend."""
    keys = {"MIMode": "--backend", "miDebuggerPath": "--debugger-path"}
    options = [f"{keys[key]}={value}" for key, value in launch_defaults.items() if key in keys]
    options += [f"--log={log}"] if (log := os.environ.get("DAP_TEST_KERNEL_LOG")) else []
    return lambda *others, python=PYTHON: register(f"--python={python}", *options, *others)


@pytest.fixture
def new_notebook(installed: Callable[..., Path], tmp_path: Path) -> Iterator[Callable[..., Notebook]]:
    with contextlib.ExitStack() as stack:

        def start(path=(), prefix: Path | None = None, env=None, **settings) -> Notebook:
            notebook = Notebook(tmp_path, prefix or installed(), path, **settings)
            notebook.env |= env or {}
            stack.callback(lambda: print((tmp_path / "kernel.log").read_text(errors="replace")))
            stack.callback(notebook.close)
            return notebook.start()

        yield start


@pytest.fixture
def notebook(new_notebook: Callable[..., Notebook], core: list[Path]) -> Notebook:
    """It can import tests/programs/core/core.cpp."""
    return new_notebook(core)
