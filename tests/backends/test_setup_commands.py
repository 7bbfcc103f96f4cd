"""`setupCommands` that tutorials for cppdbg and CodeLLDB recommend."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

CORE, WITH_CHILD = Source("core/core.cpp"), Source("launch/with_child.py")
TUTORIALS = {
    "gdb": [
        "-enable-pretty-printing",
        *([] if toolchain.IS_ARM else ["-gdb-set disassembly-flavor intel"]),
        "-gdb-set follow-fork-mode child",
        "set detach-on-f off",
        "set follow-exec-mode new",
        "set schedule-multiple on",
        "set non-stop off",
        "set target-async off",
        "set pagination off",
        "set breakpoint pending on",
        "set print pretty on",
        "set print object on",
        "set output-radix 16",
        "set auto-load safe-path /",
        "set stop-on-solib-events 1",
        "handle SIGSEGV nostop noprint pass",
        "handle SIGPIPE nostop noprint pass",
        "handle SIGTRAP nostop noprint pass",
        "catch throw",
    ],
    "lldb": [
        "-enable-pretty-printing",
        "settings set target.x86-disassembly-flavor intel",
        "settings set target.process.follow-fork-mode child",
        "process handle SIGSEGV --stop false --pass true --notify false",
        "settings set target.inline-breakpoint-strategy always",
    ],
}


def test_commands_from_tutorials_break_neither_children_nor_steps(debug):
    # A step enters a library of this size through page faults.
    huge = toolchain.extension("core", CORE, flags=[toolchain.padding()])
    commands = [{"text": text} for text in TUTORIALS[debug.backend]]
    debug.run_to(WITH_CHILD.at("compute"), WITH_CHILD, path=[huge], setupCommands=commands)

    assert debug.step_in().where == "core.cpp:compute"
    assert debug.finish() == 0
    assert debug.output() == "7 41\n"
    assert "follow-fork-mode parent`. Each Python child" in debug.output("console")


@pytest.mark.backend("gdb")
def test_a_sourced_file_cannot_change_them_either(debug, core, tmp_path):
    (script := tmp_path / "gdbinit").write_text("set detach-on-fork off\nset listsize 37\nno-such-command\n")
    debug.run_to(WITH_CHILD.at("child"), WITH_CHILD, path=core)

    debug.client.refusal("evaluate", {"expression": f"-exec source {script}", "context": "repl"})

    assert "37" in debug.evaluate("-exec show listsize", context="repl")
    assert debug.finish() == 0
    assert debug.output() == "7 41\n"
