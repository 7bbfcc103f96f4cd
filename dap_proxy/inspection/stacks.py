"""Each thread's combined stack, read only as deep as it is looked at. This runs no code in the program."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator

import attrs

from dap_proxy.arch import cpu
from dap_proxy.arch.cpu import Syscall
from dap_proxy.inspection import crash_frames
from dap_proxy.inspection.inductor import with_model_lines
from dap_proxy.inspection.templates import as_template
from dap_proxy.native.records import FrameRef
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.symbols import usercode
from dap_proxy.symbols.frames import Frame, NativeFrame, PythonFrame, at_line, merge
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Report, Stop, StopReason
from dap_proxy.target.target import Target

_FIRST_BATCH = 48


def reference(tid: int, frame: NativeFrame) -> FrameRef:
    return FrameRef(tid, *frame.machine.position, frame.depth)


def python_frames(target: Target, tid: int) -> list[PythonFrame]:
    @functools.cache
    def describe(file: str, line: int) -> tuple[Location, Kind]:
        return Location(target.code.python_file(file), line), usercode.python_kind(file, target.code.python)

    interpreter, frames = target.interpreter, []
    for state in interpreter.threads() if interpreter else ():
        if interpreter and state.tid == tid:
            raw_frames = interpreter.frames(state)
            older = Counter(raw.code for raw in raw_frames)
            for raw in raw_frames:
                older[raw.code] -= 1
                key = state.ident, raw.code, older[raw.code]
                frame = PythonFrame(raw.name, *describe(raw.filename, raw.line), key, raw)
                frames.append(as_template(interpreter, target.code, frame))
    # A thread has a state in each interpreter that it is in. The newer frames lie lower on its stack.
    is_nested = interpreter and interpreter.is_in_subinterpreter(tid)
    return sorted(frames, key=lambda frame: frame.raw.anchor if frame.raw else 0) if is_nested else frames


class Stack:
    """Good for as long as the thread stays where it is."""

    def __init__(
        self,
        target: Target,
        tid: int,
        machine: Iterator[MachineFrame],
        report: Report | None,
        stop: Stop | None,
    ) -> None:
        """`report` is the agent's, if the thread is parked there. `stop` is the thread's own stop."""
        self._target = target
        self._source = machine
        self._report = report
        self._stop = stop
        self._python = python_frames(target, tid)
        self._native: list[NativeFrame] = []
        self.machine: list[MachineFrame] = []
        self.frames: list[Frame] = []
        self.is_whole = False

    @classmethod
    async def read(
        cls, target: Target, tid: int, report: Report | None = None, stop: Stop | None = None
    ) -> "Stack":
        """Leaves the thread halted, unless it is asleep in the agent."""
        machine = cls._while_asleep(target, tid) if report else None
        if machine is None:
            await target.threads.halt([tid])
            machine = backtrace(target.process, target.libraries, await target.native.registers(tid))
            # A parked thread runs again to answer requests, which changes its newest frames.
            machine = iter(list(machine)) if report else machine
        if stop and stop.hidden_frames:
            machine = itertools.islice(machine, stop.hidden_frames, None)
        return cls(target, tid, machine, report, stop)

    @staticmethod
    def _while_asleep(target: Target, tid: int) -> Iterator[MachineFrame] | None:
        process = target.live
        asleep = process.syscall(tid)
        if not asleep or asleep.number != Syscall.RECVFROM:
            return None
        frames = list(backtrace(process, target.libraries, {cpu.PC: asleep.pc, cpu.SP: asleep.sp}))
        return iter(frames) if frames[-1].cfa and process.syscall(tid) == asleep else None

    async def upto(self, count: int | None) -> list[Frame]:
        """At least that many frames, if there are."""
        while not self.is_whole and (count is None or len(self.frames) < count):
            size = max(len(self.machine), _FIRST_BATCH)
            batch = list(itertools.islice(self._source, size))
            self.is_whole = len(batch) < size
            for machine in batch:
                self._native += await self._target.code.frames(
                    machine, is_top=not self.machine and not self._report
                )
                self.machine.append(machine)
            self.frames = self._present()
        return self.frames

    def _present(self) -> list[Frame]:
        stop, report, native = self._stop, self._report, self._native
        if stop and not report and stop.depth is not None:
            native = list(itertools.dropwhile(lambda frame: frame.depth > (stop.depth or 0), native))
            if stop.location:
                native[0] = at_line(native[0], stop.location)
        keep_top = bool(
            stop and not report and stop.reason is not StopReason.PAUSE and not stop.between_calls
        )
        is_crash = stop and not report and stop.exception and stop.exception["exceptionId"].startswith("SIG")
        native, python = crash_frames.unfold(native, self._python) if is_crash else (native, self._python)
        frames = merge(native, python, self.is_whole, keep_top)
        if stop and stop.between_calls:
            frames = list(itertools.dropwhile(lambda frame: not isinstance(frame, PythonFrame), frames))
        if report and report.top:
            top = tuple(report.top)
            frames = list(
                itertools.dropwhile(lambda it: not isinstance(it, PythonFrame) or it.key[1:] != top, frames)
            )
        if report and report.exception:
            frames[:0] = [self._finished(*entry) for entry in report.exception["frames"]]
        frames = with_model_lines(self._target.interpreter, frames, self._python)
        if stop and stop.reason in (StopReason.EXCEPTION, StopReason.DATA_BREAKPOINT):
            frames = _focused(frames)
        return [*frames, *stop.history] if stop and self.is_whole else frames

    def _finished(self, number: int, name: str, file: str, line: int) -> PythonFrame:
        kind = usercode.python_kind(file, self._target.code.python)
        return PythonFrame(
            name, Location(self._target.code.python_file(file), line), kind, (0, 0, number), None
        )


def _focused(frames: list[Frame]) -> list[Frame]:
    """Editors open the first frame that has a source. That should be the user's, not a library's."""
    above = len(
        list(itertools.takewhile(lambda it: isinstance(it, NativeFrame) and it.kind is not Kind.USER, frames))
    )
    if above == len(frames) or frames[above].kind is not Kind.USER:
        return frames
    hidden = (attrs.evolve(it, location=None) for it in frames[:above] if isinstance(it, NativeFrame))
    return [*hidden, *frames[above:]]
