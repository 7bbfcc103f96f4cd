"""Machine code that the program makes as it runs: through the debuggers' JIT interface, and `-X perf`."""

import re
from pathlib import Path

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.toolchain import GCC, run

KERNEL, TINY_JIT = Source("generated/kernel.cpp"), Source("generated/tiny_jit.py")
CORE, SIMPLE = Source("core/core.cpp"), Source("core/simple.py")


def arguments() -> list[str]:
    registry = toolchain.library("registry", Source("generated/registry.cpp"), flags=["-g0"])
    command = [*GCC.command, "-c", "-fomit-frame-pointer", KERNEL]
    kernel = toolchain.cached("kernel", [KERNEL], command, lambda at: run(*command, cwd=at)) / "kernel.o"
    entry = int(re.findall(r"(\w+) T kernel", run("nm", kernel))[0], 16)
    return [str(registry / "libregistry.so"), str(kernel), str(entry)]


def test_breakpoints_steps_and_both_stacks_in_registered_code(debug):
    below = "<module> tiny_jit.py:call"
    debug.launch(TINY_JIT, *arguments(), breakpoints=[KERNEL.at("square"), TINY_JIT.at("report")])

    debug.wait_stop()
    assert debug.stack() == ["square kernel.cpp:square", "kernel kernel.cpp:add", below]
    assert (debug.locals()["value"], debug.locals("kernel")["count"]) == ("1", "1")
    debug.resume()
    assert [frame.name for frame in debug.frames() if not frame.subtle] == ["report", "kernel", "<module>"]

    debug.set_breakpoints(TINY_JIT, TINY_JIT.at("call"))
    assert debug.resume().where == "tiny_jit.py:call"
    assert debug.step_in().where == "kernel.cpp:kernel"
    assert debug.locals()["count"] == "2"
    assert debug.resume().where == "kernel.cpp:square"
    debug.set_breakpoints(KERNEL)
    assert debug.finish() == 0
    assert debug.output() == "1\n5\n"


def test_code_that_tells_debuggers_nothing_is_unwound_by_its_instructions(debug):
    debug.run_to(TINY_JIT.at("report"), TINY_JIT, *arguments(), "unregistered")

    names = [frame.name for frame in debug.frames()]
    assert len([name for name in names if name.startswith("0x")]) == 1
    assert not [name for name in names if name.startswith("[")]
    assert debug.places() == ["tiny_jit.py:report", "tiny_jit.py:call"]


def test_the_trampolines_of_perf_are_unwound_and_left_out(new_debug):
    python = toolchain.interpreter("3.12")
    path = [toolchain.extension("core", CORE, python=python)]
    stacks = []
    for options in ([], ["-X", "perf"]):
        debug = new_debug()
        debug.run_to("compute", SIMPLE, python=python, pythonArgs=options, path=path)
        stacks.append(list(map(repr, debug.frames())))
    with_perf = Path(f"/tmp/perf-{debug.pid}.map")
    assert "py::" in with_perf.read_text()
    with_perf.unlink()
    assert stacks[0] == stacks[1]
