"""The stops for a Python exception and for a fatal signal, as the editor gets them."""

import signal

import attrs

from dap_proxy.control.events import Stop
from dap_proxy.control.image import Image
from dap_proxy.control.throws import Throws
from dap_proxy.mixed.frames import Note
from dap_proxy.mixed.sources import Location
from dap_proxy.mixed.usercode import Kind
from dap_proxy.python.agent_link import Report


def crash(tid: int, number: int) -> Stop:
    name = signal.Signals(number).name
    info = {"exceptionId": name, "description": signal.strsignal(number) or name, "breakMode": "unhandled"}
    # A trap instruction of the program's own asks for a debugger, and is satisfied by the stop.
    return Stop("exception", tid, exception=info, signal=0 if number == signal.SIGTRAP else number)


def in_core(tid: int, number: int) -> Stop:
    """A core that gcore or a debugger wrote has no fatal signal."""
    return crash(tid, number) if number not in (0, signal.SIGSTOP, signal.SIGTRAP) else Stop("pause", tid)


async def python_exception(image: Image, throws: Throws, report: Report) -> Stop:
    assert report.exception
    details = report.exception["details"]
    history: list[Note] = []
    description = details["message"]
    raised_at = report.exception["nativeCallAt"]
    if raised_at and (origin := await throws.origin(report.tid, Location(*raised_at))):
        kind, frames = origin
        history = [
            Note(f"[C++ {kind} was thrown from]"),
            *(attrs.evolve(it, name=f"[C++ throw] {it.name}") for it in frames),
        ]
        shown = [frame for frame in frames if frame.kind is not Kind.GLUE]
        lines = [
            f"  {it.name}" + (f" at {it.location.path}:{it.location.line}" if it.location else "")
            for it in shown
        ]
        details["innerException"] += [
            {"typeName": kind, "message": description, "stackTrace": "\n".join(lines) + "\n"}
        ]
        first = next((frame for frame in shown if frame.kind is Kind.USER), shown[0])
        description += f"\n\nThrown in C++ as {kind}, in {lines[shown.index(first)].strip()}"
    info = {
        "exceptionId": details["typeName"],
        "description": description,
        "breakMode": report.mode,
        "details": details,
    }
    return Stop("exception", report.tid, report, exception=info, history=history)
