"""The proxy's own unwinder, against gdb's, on the stacks that are hardest to read."""

import itertools
import re

import pytest

from tests.harness import toolchain
from tests.harness.trouble import CRASH, CRASH_CALLERS, FAULTS

CASES = ["null_call", "in_vdso", "in_handler", "on_lower_stack", "on_higher_stack", "odd_frames"]
COMPILERS = [toolchain.GCC_O2, toolchain.GCC, toolchain.CLANG_O2]
QUICK = [("on_lower_stack", toolchain.GCC_O2)]
# One return address for each machine frame. gdb makes up frames for inlined calls and tail calls.
GDB_FRAMES = (
    "-exec python import itertools; print([frame.pc() for frame in itertools.takewhile(bool, "
    "itertools.accumulate(range(99), lambda frame, _: frame.older(), initial=gdb.newest_frame())) "
    "if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME)])"
)


@pytest.mark.backend("gdb")
@pytest.mark.parametrize(
    ("case", "compiler"),
    [
        pytest.param(*each, marks=() if each in QUICK else pytest.mark.full)
        for each in itertools.product(CASES, COMPILERS)
    ],
    ids=str,
)
def test_frames_are_those_of_gdb(debug, case, compiler):
    built = [toolchain.extension("faults", FAULTS, compiler=compiler)]
    debug.launch(CRASH, case, path=built)
    debug.wait_stop()

    native = itertools.takewhile(lambda frame: frame.name != "provoke", debug.frames())
    ours = [pc for pc, _ in itertools.groupby(frame.raw["instructionPointerReference"] for frame in native)]
    assert debug.places()[-3:] == [f"faults.cpp:{case}", *CRASH_CALLERS]

    debug.evaluate("-exec sharedlibrary", context="repl")
    theirs = [hex(int(pc)) for pc in re.findall(r"\d+", debug.evaluate(GDB_FRAMES, context="repl"))]
    assert ours == theirs[: len(ours)]
