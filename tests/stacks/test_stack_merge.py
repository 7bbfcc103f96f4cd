"""The merging of native and Python frames into one stack. These tests start no process."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dap_proxy.arch import cpu
from dap_proxy.cpython.frames import Frame
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.symbols.frames import UNMATCHED, NativeFrame, PythonFrame, merge
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind

KINDS = {"": Kind.USER, "glue": Kind.GLUE, "libc": Kind.SYSTEM, "py": Kind.INTERPRETER}
FRAME_BYTES = 100


def python_frame(name: str, anchor: int, file: str = "main.py") -> PythonFrame:
    kind = KINDS[name.rpartition(":")[0]]
    raw = Frame(0, 0, name, name, file, 1, anchor)
    return PythonFrame(name, Location(file, 1), kind, (1, 0, 0), raw)


def stacks(text: str) -> tuple[list[NativeFrame], list[PythonFrame]]:
    """Each word is a machine frame, innermost first.

    `kind:name` is a native function, `a+b` is `a` inlined in `b`, and `[f,g]` is the evaluator as it runs
    the Python frames `f` and `g`.
    """
    native, python = [], []
    for index, word in enumerate(text.split(), 1):
        sp = index * FRAME_BYTES
        machine = MachineFrame({cpu.SP: sp, cpu.PC: 1}, None, 1, sp + FRAME_BYTES)
        if word.startswith("["):
            python += [python_frame(name, sp + 8) for name in word[1:-1].split(",")]
            word = "py:evaluator"
        for depth, name in reversed(list(enumerate(reversed(word.split("+"))))):
            native.append(NativeFrame(name, None, KINDS[name.rpartition(":")[0]], machine, depth))
    return native, python


def names(frames) -> str:
    return " ".join(frame.name for frame in frames)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("area glue:wrap py:call [f,main] py:run libc:start", "area glue:wrap f main"),
        ("[callback] py:call apply py:call [main] libc:start", "callback apply main"),
        ("inner+outer [main]", "inner outer main"),
        ("libc:futex py:sleep [f] py:call libc:qsort py:call [main]", "f main"),
        ("compare libc:qsort sort [main]", "compare libc:qsort sort main"),
        ("[py:trace] py:hook [main]", "main"),
        ("[plugin] py:run host libc:start libc:entry", "plugin host"),
        ("work libc:start_thread libc:clone", "work"),
        ("libc:futex libc:start_thread", "libc:futex libc:start_thread"),
    ],
)
def test_python_frames_take_the_place_of_their_evaluator(text, shown):
    assert names(merge(*stacks(text), whole=True, keep_top=False)) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("libc:abort py:fatal [main]", "libc:abort main"),
        ("py:list_sort py:call [main]", "py:list_sort main"),
        ("[main] py:run", "py:evaluator main"),
    ],
)
def test_a_stop_in_the_runtime_keeps_its_top_frame(text, shown):
    assert names(merge(*stacks(text), whole=True, keep_top=True)) == shown


def test_python_frames_beyond_a_broken_native_stack_are_set_apart():
    native, python = stacks("area [f] apply [main]")
    assert names(merge(native[:3], python, True, False)) == f"area f apply {UNMATCHED.name} main"
    assert names(merge(native[:3], python, False, False)) == "area f apply"
    assert names(merge([], python, True, False)) == "f main"


def test_the_command_that_starts_a_worker_is_folded_with_multiprocessing():
    callee = python_frame("spawn_main", 0, "/lib/python3.11/multiprocessing/spawn.py")
    callee = PythonFrame(callee.name, callee.location, Kind.GLUE, callee.key, callee.raw)
    merged = merge([], [callee, python_frame("<module>", 0, "<string>")], True, False)
    assert [frame.kind for frame in merged] == [Kind.GLUE, Kind.GLUE]


WORDS = st.sampled_from(["area", "a+b", "glue:wrap", "libc:qsort", "py:call", "[f]", "[f,g]", "[py:trace]"])


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(WORDS, min_size=1, max_size=10), st.booleans(), st.integers(0, 10))
def test_a_part_of_the_stack_is_a_prefix_of_the_whole_and_no_user_frame_is_lost(words, keep_top, count):
    native, python = stacks(" ".join(words))
    whole = merge(native, python, True, keep_top)
    part = merge([it for it in native if it.machine.sp <= count * FRAME_BYTES], python, False, keep_top)
    assert part == whole[: len(part)]
    for kind, frames in ((NativeFrame, native), (PythonFrame, python)):
        mine = [it for it in whole if isinstance(it, kind) and it.kind is Kind.USER]
        assert mine == [it for it in frames if it.kind is Kind.USER]
