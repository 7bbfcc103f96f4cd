"""The frames of both languages, and their merging into one stack."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from dap_proxy.cpython.interpreter import Frame as InterpreterFrame
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind, is_worker_command

if TYPE_CHECKING:
    from dap_proxy.native.records import Place


@frozen(eq=False)
class NativeFrame:
    name: str
    location: Location | None
    kind: Kind
    machine: MachineFrame
    # How many inlined calls deep it is in its machine frame.
    depth: int = 0
    # As the debug information has it, if there is any.
    place: "Place | None" = None


@frozen(eq=False)
class PythonFrame:
    name: str
    location: Location
    kind: Kind
    # The thread's ident and `agent.frames.Key`.
    key: tuple[int, int, int]
    # None for a frame that an exception has left.
    raw: InterpreterFrame | None


@frozen(eq=False)
class Note:
    """A line in the stack that is no live frame."""

    name: str
    location: Location | None = None
    kind: Kind = Kind.GLUE


Frame = NativeFrame | PythonFrame | Note
_RUNTIME = (Kind.SYSTEM, Kind.INTERPRETER)
UNMATCHED = Note("[The native stack ends here. The Python frames below may have native ones between them.]")


def owner_of_line(chain: Sequence[NativeFrame], line: Location) -> NativeFrame:
    """Of the calls inlined at an address, the one that a statement which starts there belongs to.

    An optimiser may start it on an instruction of a call before or after it, or leave its function none.
    """
    in_file = [(abs(at.line - line.line), it) for it in chain if (at := it.location) and at.path == line.path]
    return min(in_file, key=lambda pair: pair[0])[1] if in_file else chain[-1]


def at_line(frame: NativeFrame, line: Location) -> NativeFrame:
    if frame.location and frame.location.path != line.path:
        return evolve(frame, name=f"[inlined in] {frame.name}", location=line, kind=Kind.USER)
    return evolve(frame, location=line)


def _fold_worker_command(python: Sequence[PythonFrame]) -> Sequence[PythonFrame]:
    """It is multiprocessing's own code, though it has no file to tell by."""
    if len(python) > 1:
        callee, outermost = python[-2:]
        if is_worker_command(outermost.location.path, callee.location.path, callee.name):
            return [*python[:-1], evolve(outermost, kind=callee.kind)]
    return python


def merge(
    native: Sequence[NativeFrame], python: Sequence[PythonFrame], whole: bool, keep_top: bool
) -> list[Frame]:
    """Both innermost first. Unless `native` is `whole`, the result is only the part that is certain.

    Each entry into the evaluator leaves a record on the C stack, so a Python frame belongs at the machine
    frame that holds its record. `keep_top` shows the innermost frames even if they are the runtime's own.
    """
    python = _fold_worker_command(python)
    merged: list[Frame] = []
    run: list[NativeFrame] = []

    def end_run(is_last: bool) -> None:
        is_top = keep_top and not merged
        shown = [frame for frame in run if frame.kind is not Kind.INTERPRETER or (is_top and frame is run[0])]
        if any(frame.kind not in _RUNTIME for frame in shown):
            while is_last and shown[-1].kind is Kind.SYSTEM:
                shown.pop()
        elif not is_top and (merged or python):
            shown = []
        merged.extend(shown)
        run.clear()

    at = 0
    for frame in native:
        machine, start = frame.machine, at
        while at < len(python) and frame.depth == 0 and frame.kind is not Kind.SYSTEM:
            raw = python[at].raw
            if raw and raw.anchor and not machine.sp <= raw.anchor < (machine.cfa or 0):
                break
            at += 1
        if at == start or (keep_top and frame is native[0]):
            run.append(frame)
        if at > start and (
            visible := [each for each in python[start:at] if each.kind is not Kind.INTERPRETER]
        ):
            end_run(False)
            merged += visible
    if not whole:
        if any(frame.kind not in _RUNTIME for frame in run):
            end_run(True)
        return merged
    end_run(True)
    rest = [each for each in python[at:] if each.kind is not Kind.INTERPRETER]
    return [*merged, UNMATCHED, *rest] if rest and merged else merged + rest
