"""Sanitizers notice a tracer, and a thread that is started after a fork."""

import pytest

from tests.harness import toolchain
from tests.harness.children import Children, each_stop
from tests.harness.markers import Source

FORK = """
import os, sys, threading
event = threading.Event()
threading.Thread(target=event.wait).start()
if (child := os.fork()) == 0:
    os.execv(sys.argv[1], sys.argv[1:]) if sys.argv[1:] else os._exit(0)
print(os.waitpid(child, 0)[1])
event.set()
"""


def test_a_leak_check_works_in_a_childs_tool(debug, new_debug):
    source = Source("transparency/sanitized.cpp")
    tool = toolchain.executable("sanitized", source, flags=["-fsanitize=address"]) / "sanitized"
    Children(debug, new_debug, [], each_stop(repr))

    debug.launch(None, tool, code=FORK)

    assert debug.wait_exit() == 0
    assert debug.output() == "0\n"


@pytest.mark.backend("gdb")
def test_a_forked_child_lives_under_thread_sanitizer(debug, new_debug):
    runtime = toolchain.run("g++", "-print-file-name=libtsan.so").strip()
    never = Source("transparency/opcodes.py").at("never")
    Children(debug, new_debug, [never], each_stop(repr))
    # Its fixed address ranges clash with the address randomisation of newer kernels.
    python = [toolchain.tool("setarch"), "-R", "env", f"LD_PRELOAD={runtime}", str(toolchain.PYTHON)]

    debug.launch(code=FORK, python=python, breakpoints=[never])

    assert debug.wait_exit() == 0
    assert debug.output() == "0\n"
