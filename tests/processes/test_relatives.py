"""Which of a program's living children an attach offers."""

import os
import shutil
import subprocess

import pytest

from dap_proxy.session import relatives
from tests.harness.toolchain import tool


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("python", True),
        ("python3.12", True),
        ("python3.11d", True),
        ("python3.14t", True),
        ("python3.14td", True),
        ("python3-config", False),
    ],
)
def test_a_child_is_known_by_the_interpreter_that_it_maps(tmp_path, name, offered):
    program = shutil.copy(tool("cat"), tmp_path / name)
    with subprocess.Popen(
        ["cat"], executable=program, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdin.write(b"mapped\n")
        child.stdin.flush()
        assert child.stdout.readline() == b"mapped\n"
        assert (child.pid in dict(relatives.existing(os.getpid()))) == offered
