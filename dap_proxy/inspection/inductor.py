"""The lines of a model that torch.compile's Inductor has made a kernel from, read from memory."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from dap_proxy.cpython.interpreter import Interpreter
from dap_proxy.symbols.frames import Frame, Note, PythonFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind, is_inductors

_TRACEBACK_LINE = re.compile(r'File "(.+)", line (\d+), in (.+)')
_MOST_ATTRIBUTES, _MOST_KERNELS = 200, 10_000


def _line_map(interpreter: Interpreter, graph: PythonFrame) -> Iterator[tuple[int, str]]:
    """A `CompiledFxGraph` lists lines of its wrapper, each with the traceback of the code from there on."""
    objects = interpreter.objects
    owner = dict(interpreter.locals(graph.raw)).get("self", 0) if graph.raw else 0
    entries = dict(objects.children(owner, 0, _MOST_ATTRIBUTES)).get("cache_linemap", 0)
    for _, entry in objects.children(entries, 0, _MOST_KERNELS):
        with contextlib.suppress(ValueError):
            (_, line), (_, traceback) = objects.children(entry, 0, 2)
            yield int(objects.describe(line).text), objects.string(traceback)


def _model_lines(interpreter: Interpreter, wrapper: PythonFrame, python: Sequence[PythonFrame]) -> list[Note]:
    callers = python[python.index(wrapper) + 1 :] if wrapper in python else []
    graph = next((it for it in callers if it.location.path.endswith("/_inductor/output_code.py")), None)
    entries = _line_map(interpreter, graph) if graph else ()
    earlier = [traceback for line, traceback in entries if line <= wrapper.location.line]
    return [
        Note(f"[compiled from] {name}", Location(file, int(line)), Kind.USER)
        for file, line, name in reversed(_TRACEBACK_LINE.findall("".join(earlier[-1:])))
    ]


def with_model_lines(
    interpreter: Interpreter | None, frames: Sequence[Frame], python: Sequence[PythonFrame]
) -> list[Frame]:
    """They go below the wrapper that calls the kernel. `python` has all the thread's Python frames."""
    result: list[Frame] = []
    for frame in frames:
        result.append(frame)
        if interpreter and isinstance(frame, PythonFrame) and is_inductors(frame.location.path):
            result += _model_lines(interpreter, frame, python)
    return result
