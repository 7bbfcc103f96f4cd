"""The stop for a Python exception, with its origin if it began in C++."""

import re

from dap_proxy.exceptions.origins import Origins
from dap_proxy.symbols.frames import NativeFrame, Note
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Report, Stop, StopReason
from dap_proxy.target.target import Target

# Macros such as TORCH_CHECK throw through these, and it is their caller that matters.
_CHECK_HELPER = re.compile(r"c10::(detail::torch\w+Fail|ThrowEnforce)|.*::LogFatal::")


async def python_exception(target: Target, origins: Origins, report: Report) -> Stop:
    assert report.exception
    details = dict(report.exception["details"])
    description = details["message"]
    history: tuple[Note, ...] = ()
    throw = origins.of(report.exception["arguments"])
    frames = await throw.frames(target) if throw else []
    # What a binding throws by itself, such as a failed conversion, has no origin worth showing.
    if throw and (shown := [frame for frame in frames if frame.kind is not Kind.GLUE]):
        history = (
            Note(f"[C++ {throw.type} was thrown from]"),
            *(Note(f"[C++ throw] {frame.name}", frame.location, frame.kind) for frame in frames),
        )
        trace = "".join(f"  {_line(frame)}\n" for frame in shown)
        details["innerException"] = [
            *details["innerException"],
            {"typeName": throw.type, "stackTrace": trace},
        ]
        first = min(shown, key=lambda it: (it.kind is not Kind.USER, bool(_CHECK_HELPER.match(it.name))))
        description += f"\n\nThrown in C++ as {throw.type}, in {_line(first)}"
    info = {
        "exceptionId": details["typeName"],
        "description": description,
        "breakMode": report.mode,
        "details": details,
    }
    return Stop(StopReason.EXCEPTION, report.tid, report, exception=info, history=history)


def _line(frame: NativeFrame) -> str:
    return frame.name + (f" at {frame.location.path}:{frame.location.line}" if frame.location else "")
