"""A native loop that keeps the GIL while it waits for its own workers, which need the GIL."""

import itertools
from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.deadlocks import is_stuck
from dap_proxy.diagnosis.records import Finding, Origin, Process, State, Thread, WaitKind

_RUNTIMES = (Origin.SYSTEM, Origin.PYTHON)


def _libraries(thread: Thread) -> set[str]:
    return {frame.library for frame in thread.native if frame.origin not in _RUNTIMES}


def find(process: Process) -> Iterator[Finding]:
    holder = process.thread(process.gil_holder)
    # A long computation keeps the GIL too, but it is not spinning: its registers do not repeat.
    if not holder or not holder.stays or holder.state is not State.SPINNING:
        return
    newest = itertools.takewhile(lambda frame: frame.origin is not Origin.PYTHON, holder.native)
    own = _libraries(holder) & {frame.library for frame in newest}
    workers = [
        thread
        for thread in process.threads
        if thread.wait and thread.wait.kind is WaitKind.GIL and is_stuck(thread) and own & _libraries(thread)
    ]
    if not workers:
        return
    name = wording.name(process, holder.tid)
    yield Finding(
        "gil-spin",
        f"{name} spins with the GIL, while threads in the same library need it.",
        (
            f"{name}{wording.whereabouts(holder)}: holds the GIL, and its registers and stack repeat",
            *(wording.sentence(process, thread) for thread in workers[:3]),
        ),
        "Release the GIL while you wait for them (Py_BEGIN_ALLOW_THREADS, py::gil_scoped_release).",
        tuple((process, thread) for thread in (holder, *workers)),
    )
