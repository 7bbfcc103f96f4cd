"""Jump to Cursor: moves the stopped thread to another line of its function, and runs nothing."""

import os

from attrs import frozen

from dap_proxy.agent.rules import is_template
from dap_proxy.arch import cpu
from dap_proxy.control.runner import Runner
from dap_proxy.errors import UserError
from dap_proxy.process.backtrace import backtrace
from dap_proxy.stepping import places
from dap_proxy.symbols.frames import NativeFrame, PythonFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.target.events import Stop, StopReason

_SECONDS = 5
_MID_LINE = "A jump must start where a line begins, and this thread is within one. Step Over, and then jump."
_OPTIMIZED = "This code is optimised, so after a jump its variables may hold anything. Build it with -O0.\n"


@frozen
class Destination:
    frame: NativeFrame | PythonFrame
    line: int
    # For a native frame.
    address: int = 0


def _is_in_file(location: Location | None, path: str) -> bool:
    return location is not None and os.path.realpath(location.path) == os.path.realpath(path)


def _elsewhere(frame: NativeFrame | PythonFrame) -> UserError:
    return UserError(
        f"A jump stays within the function that is running, which is {frame.name}. Choose one of its lines."
    )


async def find(runner: Runner, wanted: Location) -> Destination:
    """Raises UserError with the reason why the thread cannot go there."""
    runner.target.must_be_live()
    stop = runner.stop
    assert stop
    frame = next(iter(await (await runner.stack(stop.tid)).upto(1)), None)
    if stop.reason is StopReason.EXCEPTION:
        raise UserError("A thread cannot jump away from an exception or a signal. Stop before it next time.")
    if isinstance(frame, NativeFrame) and not stop.report:
        return await _find_address(runner, stop, frame, wanted)
    if frame and frame.location and is_template(frame.location.path):
        raise UserError(
            "A template's lines run in their order only. Jump in the Python code that renders it."
        )
    if not (isinstance(frame, PythonFrame) and stop.report and stop.report.at_line):
        raise UserError(_MID_LINE)
    if _is_in_file(frame.location, wanted.path):
        arguments = {"frame": frame.key, "line": wanted.line}
        if line := await runner.ask_python("destination", arguments, stop.tid, _SECONDS):
            return Destination(frame, line)
    raise _elsewhere(frame)


async def _find_address(runner: Runner, stop: Stop, frame: NativeFrame, wanted: Location) -> Destination:
    target, machine = runner.target, frame.machine
    spans, library = places.extent(machine), machine.library
    rows = [row for span in spans for row in library.rows(span) if row.is_statement] if library else []
    registers = await target.native.registers(stop.tid)
    if registers[cpu.PC] not in (row.address for row in rows):
        raise UserError(_MID_LINE)
    located = ((target.code.sources.statement(row.file, row.line), row.address) for row in rows)
    lines = [(place.line, address) for place, address in located if place and _is_in_file(place, wanted.path)]
    if not lines or not min(lines)[0] <= wanted.line <= max(lines)[0]:
        raise _elsewhere(frame)
    line = min(each for each, _ in lines if each >= wanted.line)
    # The function's stack must be laid out there as it is here, which it is not in the prologue.
    for address in (at for each, at in lines if each == line):
        there = next(backtrace(target.process, target.libraries, {**registers, cpu.PC: address}))
        if there.cfa == machine.cfa:
            return Destination(frame, line, address)
    raise UserError(
        f"The function's frame is not the same at line {line} as here. Choose a line of its body."
    )


async def jump(runner: Runner, destination: Destination) -> Stop:
    """Gives the stop that the thread is at then."""
    stop, frame, target = runner.stop, destination.frame, runner.target
    assert stop
    if isinstance(frame, PythonFrame):
        arguments = {"frame": frame.key, "line": destination.line}
        if refusal := await runner.ask_python("jump", arguments, stop.tid, _SECONDS):
            raise UserError(f"Python cannot jump to line {destination.line}: {refusal}.")
    else:
        await target.native.forget()
        await target.native.set_registers(stop.tid, {cpu.PC: destination.address})
        if frame.machine.library and frame.machine.library.is_optimized:
            target.observer.say(_OPTIMIZED)
    return Stop(StopReason.GOTO, stop.tid, stop.report)
