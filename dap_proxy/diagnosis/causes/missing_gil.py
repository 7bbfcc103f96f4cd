"""A crash inside the C API, on a thread that does not hold the GIL."""

import itertools
import re
from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.records import Finding, Frame, Origin, Process

_RUNTIMES = (Origin.SYSTEM, Origin.PYTHON)
# What may be called without the GIL, and the calls that let go of it on the way.
_EXEMPT = re.compile(
    r"PyGILState_|PyThread|PyEval_(Restore|Acquire|Save|Release)|PyMem_Raw|Py_Fatal|PyMutex_"
)
_API = re.compile(r"_?Py[A-Za-z]*_\w+$")


def _is_ffi(frame: Frame) -> bool:
    """ctypes and cffi make their calls through libffi, which is otherwise one of the system's libraries."""
    return frame.library.startswith("libffi")


def find(process: Process) -> Iterator[Finding]:
    thread = process.thread(process.crash and process.crash.tid)
    is_exempt = process.is_finalizing or process.has_subinterpreters
    if not thread or thread.tid in (process.gil_holder, *process.attached) or is_exempt:
        return
    inside = list(
        itertools.takewhile(lambda frame: frame.origin in _RUNTIMES and not _is_ffi(frame), thread.native)
    )
    if not inside or len(inside) == len(thread.native) or inside[-1].origin is not Origin.PYTHON:
        return
    entry, caller = inside[-1].function, thread.native[len(inside)]
    # Python code that the call runs may have released the GIL properly, as ctypes does.
    runs_python = any(
        frame.is_python for frame in itertools.takewhile(lambda it: it != caller, thread.frames)
    )
    if _EXEMPT.match(entry) or runs_python:
        return
    holder = (
        f"{wording.name(process, process.gil_holder)} holds it"
        if process.gil_holder
        else "no thread holds it"
    )
    lack = "while its thread was detached" if process.lacks_gil else f"without the GIL: {holder}"
    first = "Attach the thread" if process.lacks_gil else "Take the GIL"
    name = "ctypes or cffi" if _is_ffi(caller) else caller.function
    yield Finding(
        "api-without-gil",
        f"{name} called {entry if _API.match(entry) else 'the C API'} {lack}.",
        (),
        f"{first} first (PyGILState_Ensure, py::gil_scoped_acquire), or move the call out of the region "
        "that releases it.",
        ((process, thread),),
    )
