"""Native code that keeps the GIL while it waits for its own workers, which need the GIL."""

import itertools
from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.deadlocks import is_stuck
from dap_proxy.diagnosis.records import Finding, Origin, Process, State, Thread, WaitKind

_RUNTIMES = (Origin.SYSTEM, Origin.PYTHON)


def _libraries(thread: Thread) -> set[str]:
    return {frame.library for frame in thread.native if frame.origin not in _RUNTIMES}


def _waits(thread: Thread, kind: WaitKind) -> bool:
    return bool(thread.wait and thread.wait.kind is kind and is_stuck(thread))


def find(process: Process) -> Iterator[Finding]:
    holder = process.thread(process.gil_holder)
    if not holder or not holder.stays:
        return
    newest = itertools.takewhile(lambda frame: frame.origin is not Origin.PYTHON, holder.native)
    own = _libraries(holder) & {frame.library for frame in newest}
    team = [thread for thread in process.threads if thread is not holder and own & _libraries(thread)]
    workers = [thread for thread in team if _waits(thread, WaitKind.GIL)]
    name = wording.name(process, holder.tid)
    if not workers:
        return
    # A long computation keeps the GIL too, but it is not spinning: its registers do not repeat.
    if holder.state is State.SPINNING:
        cause, verb, evidence = "gil-spin", "spins", "its registers and stack repeat"
    elif _waits(holder, WaitKind.SIGNAL) and all(map(is_stuck, team)):
        cause, verb, evidence = "gil-wait", "sleeps", "waits for another thread, with no timeout"
    else:
        return
    # A thread that is still at work may be the one that it waits for.
    if any(thread.state is State.RUNNING for thread in team):
        return
    yield Finding(
        cause,
        f"{name} {verb} with the GIL, while threads in the same library need it.",
        (
            f"{name}{wording.whereabouts(holder)}: holds the GIL, and {evidence}",
            *(wording.sentence(process, thread) for thread in workers[:3]),
        ),
        "Release the GIL while you wait for them (Py_BEGIN_ALLOW_THREADS, py::gil_scoped_release).",
        tuple((process, thread) for thread in (holder, *workers)),
    )
