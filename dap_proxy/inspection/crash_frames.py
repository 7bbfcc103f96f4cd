"""At a crash, the frames between the fault and the user's code are the explanation, and are not folded."""

import re
from collections.abc import Sequence

from attrs import evolve

from dap_proxy.binary.names import qualified
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import NativeFrame, PythonFrame
from dap_proxy.symbols.usercode import Kind

# Where the user's code is further off than this, the rest of the way explains nothing.
_MOST_NATIVE, _MOST_PYTHON = 40, 5
_ABORT_PATH = re.compile(
    r"pthread_kill|raise|gsignal|abort|libc_message|libc_fatal|assert_fail_base|terminate|_Unwind_|personality"
)
# What only passes a call on, whatever the function that is called.
_DISPATCH = re.compile(
    r"(pybind11|nanobind|boost::python|c10::impl|tvm::ffi)::|std::(__invoke|_Function_h)|_*ffi_"
)


def _unfold(frame: NativeFrame, is_first: bool) -> NativeFrame:
    """`is_first` is for the newest frame of a library. Its own code may be inlined into a binding's there."""
    library = frame.machine.library
    if not library:
        return frame
    symbol = library.name_at(frame.machine.lookup_pc)
    # The interpreter's frames come without names, since they are not shown otherwise.
    name = qualified(frame.name or symbol or f"{library.name}+{frame.machine.pc - library.bias:#x}", False)
    name = frame.name if frame.name.startswith(library.name) else name.partition("@")[0]
    is_runtime = frame.kind is Kind.SYSTEM
    if is_runtime and (not symbol or _ABORT_PATH.search(name)):
        return frame
    if (_DISPATCH.match(name) and (is_runtime or not is_first)) or kind_of(library) is Kind.GLUE:
        return frame
    return evolve(
        frame,
        name=name if name.startswith(library.name) else f"{name} [{library.name}]",
        kind=Kind.THIRD_PARTY,
    )


def unfold(
    native: Sequence[NativeFrame], python: Sequence[PythonFrame]
) -> tuple[list[NativeFrame], list[PythonFrame]]:
    """Both innermost first, as for the merge."""
    anchors = [(frame.kind, frame.raw.anchor) for frame in python if frame.raw and frame.raw.anchor]
    users = [anchor for kind, anchor in anchors if kind is Kind.USER][:1]
    shown, is_at_fault, reached = list(native), True, None
    for index, frame in enumerate(native[:_MOST_NATIVE]):
        top = frame.machine.cfa or frame.machine.sp
        if frame.kind is Kind.USER or any(frame.machine.sp <= anchor < top for anchor in users):
            reached = frame
            break
        # The runtimes' frames count only up to the code that has called into them.
        evaluates = any(frame.machine.sp <= anchor < top for _, anchor in anchors[:1])
        is_runtime = frame.kind in (Kind.SYSTEM, Kind.INTERPRETER)
        is_at_fault &= is_runtime and not evaluates
        if is_at_fault or not is_runtime:
            shown[index] = _unfold(
                frame, all(it.machine.library != frame.machine.library for it in native[:index])
            )
    callers = list(python)
    for index, each in enumerate(python[:_MOST_PYTHON]):
        if each.kind is Kind.USER or (reached and each.raw and each.raw.anchor >= (reached.machine.cfa or 0)):
            break
        if each.kind is Kind.GLUE:
            callers[index] = evolve(each, kind=Kind.THIRD_PARTY)
    return shown, callers
