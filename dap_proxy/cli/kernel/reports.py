"""What a cell shows of a crash, of a hang, and of an exception that began in C++."""

import os
import re
from collections.abc import Sequence
from typing import Any

import anyio.to_thread
import attrs

from dap_proxy.cli.kernel.cells import STAND_IN, Cells
from dap_proxy.cli.kernel.view import View, path_of
from dap_proxy.cli.overview import Overview
from dap_proxy.cli.report import Reporter, source_line
from dap_proxy.cli.screen import Screen, Style
from dap_proxy.cli.stacks import refusal
from dap_proxy.diagnosis import looking
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.records import Job, Origin, Process
from dap_proxy.errors import UserError
from dap_proxy.inspection import diagnosis
from dap_proxy.process import halting, procfs
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import PythonFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind

_PLACE = re.compile(r"(?<= at )((?:(?! at ).)+?\.(?:py|pyx|cpp)):(\d+)")
_MOST_FRAMES, _LONGEST_LINE = 30, 200


class Page(Screen):
    """Gathers the lines for a cell's output, where a place in a cell is named as IPython names it."""

    def __init__(self, cells: Cells) -> None:
        self._has_colour = True
        self._cells = cells
        self.lines: list[str] = []

    def _named(self, match: re.Match[str]) -> str:
        path = os.path.abspath(match[1])
        if (found := self._cells.cell_line(Location(path, int(match[2])))) is None:
            return match[0]
        cell, line = found
        return f"Cell In[{cell.count or ' '}], line {line}"

    def paint(self, text: str, style: Style = Style.PLAIN) -> str:
        """Yellow and cyan cannot be read on JupyterLab's pink."""
        return super().paint(text, Style.PLAIN if style in (Style.WARNING, Style.NAME) else style)

    def show(self, *lines: str) -> None:
        self.lines += lines

    def frame(self, name: str, place: Location | None, style: Style) -> None:
        self.show(
            f"  {self.paint(name, style)}" + self.paint(f" at {place.path}:{place.line}" if place else "")
        )
        self._cells.write_at(place.path if place else "")
        if place and (text := source_line(place.path, place.line)):
            self.show(self.paint(f"    > {text[:_LONGEST_LINE]}"))

    def finished(self) -> list[str]:
        text = _PLACE.sub(self._named, "\n".join(self.lines).replace(STAND_IN, ""))
        return text.replace("\n\n\n", "\n\n").strip("\n").split("\n")


@attrs.frozen
class _Discreet:
    """A notebook is saved and shared. Of its globals, a report shows those that the cell's line names."""

    view: View

    async def request(self, command: str, **arguments: Any) -> Json:
        view = self.view
        body = await view.request(command, **arguments)
        for frame in body.get("stackFrames", ()):
            view.cells.write_at(path_of(frame))
        if command == "variables" and view.is_namespace(reference := arguments["variablesReference"]):
            frame = view.scopes[reference][0]
            names = re.findall(r"\w+", source_line(path_of(frame), frame["line"]))
            body["variables"] = [each for each in body["variables"] if each["name"] in names]
        elif command == "variables":
            # A row in brackets is a remark, which each frame would repeat.
            body["variables"] = [each for each in body["variables"] if not each["name"].startswith("[")]
        return body


def _has_cell(page: Page, frame: PythonFrame) -> bool:
    return any(os.path.basename(frame.location.path) in line for line in page.lines)


async def crash(view: View, stop: Json, main_thread: int) -> list[str]:
    """A thread that runs no cell is followed by the one that does."""
    page = Page(view.cells)
    reporter = Reporter(_Discreet(view), page, all_frames=False, all_threads=False)
    try:
        await reporter.report(stop, "", "")
        in_cells = [each for each in view.python_frames(main_thread) if view.cells.at(each.location.path)]
        if in_cells and stop["threadId"] != main_thread and not _has_cell(page, in_cells[-1]):
            await reporter.report({"threadId": main_thread, "reason": "pause"}, "", "")
        if in_cells and not _has_cell(page, in_cells[-1]):
            # After an overflow, the cell lies deeper than a stack is read.
            page.show(page.paint("The stack ends in", Style.STRONG))
            for frame in in_cells[-_MOST_FRAMES:]:
                page.frame(frame.name, frame.location, Style.PYTHON)
    except UserError as error:
        page.say(f"The stack cannot be shown. {error}", Style.WARNING)
    return page.finished()


async def origin(view: View, addresses: Sequence[int]) -> list[str]:
    """`addresses` are those of the arguments of a Python exception, and then of its causes."""
    runner = view.client.server.runner
    if (throw := runner.triage.throws.origins.of(addresses)) is None:
        return []
    await view.find_copies()
    async with runner.target.loop.lock.held():
        frames = [frame for frame in await throw.frames(runner.target) if frame.kind is not Kind.GLUE]
    page = Page(view.cells)
    for frame in frames[:_MOST_FRAMES]:
        page.frame(frame.name, frame.location, Style.NATIVE)
    # What a binding throws by itself, such as a failed conversion, has no origin worth showing.
    return (
        ["", page.paint(f"Thrown in C++ as {throw.type}, from", Style.BAD), *page.finished()]
        if frames
        else []
    )


def _is_in_native_code(process: Process) -> bool:
    """Otherwise Python has seen the interrupt, and the cell has chosen to go on."""
    newest = (each.frames for each in process.threads if each.tid == process.pid)
    for frame in next(newest, ()):
        if frame.is_python:
            break
        if frame.origin is not Origin.SYSTEM:
            return True
    return False


async def hang(view: View, pid: int, heading: str) -> list[str]:
    """Empty if there is nothing to blame on native code."""
    target = view.client.server.target

    def halt(owner: int, tid: int, visit: halting.Visit) -> bool:
        return diagnosis.halt(target, tid, visit) if owner == pid else halting.halt(tid, visit)

    pids = procfs.with_descendants([pid], procfs.parents())
    job = await anyio.to_thread.run_sync(
        lambda: looking.look(pids, refusal, halt=halt), abandon_on_cancel=True
    )
    findings = diagnose(job)
    kernel = next((each for each in job.processes if each.pid == pid), None)
    if kernel is None or not (findings or _is_in_native_code(kernel)):
        return []
    hidden = {each.tid for each in kernel.threads if view.is_kernels_thread(each.tid, each.name)}
    hidden -= {thread.tid for finding in findings for _, thread in finding.threads}
    shown = attrs.evolve(kernel, threads=tuple(each for each in kernel.threads if each.tid not in hidden))
    job = Job(tuple(shown if each is kernel else each for each in job.processes))
    await view.find_copies()
    page = Page(view.cells)
    page.show(page.paint(heading, Style.BAD), "", *Overview(page, job, diagnose(job), False, False).lines())
    return page.finished()


def plain(lines: Sequence[str]) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))
