"""A deadlock whose cycle memory does not show, as with a Lock that was taken by `acquire`."""

from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.causes.lost_mutex import FORK_REMEDY
from dap_proxy.diagnosis.deadlocks import is_stuck
from dap_proxy.diagnosis.records import Finding, Process, Thread, WaitKind

_MOST_DETAILS = 6
_REMEDY = "Look for locks taken in different orders or never released, and for tasks that wait for tasks."


def _wants_lock_or_result(thread: Thread) -> bool:
    """A program that only waits on queues and events may be idle until a signal comes."""
    calls = [(frame.function, frame.file.endswith("/concurrent/futures/_base.py")) for frame in thread.frames]
    return bool(thread.wait and thread.wait.kind is WaitKind.LOCK) or ("result", True) in calls


def find(process: Process) -> Iterator[Finding]:
    threads = process.threads
    # A thread that wants the GIL while nobody has it is about to run.
    are_stuck = all(is_stuck(it) and it.wait and it.wait.kind is not WaitKind.GIL for it in threads)
    if not are_stuck or not any(map(_wants_lock_or_result, threads)):
        return
    shown = [thread for thread in threads if any(frame.is_python for frame in thread.frames)]
    details = [wording.sentence(process, thread) for thread in shown[:_MOST_DETAILS]]
    yield Finding(
        "standstill",
        "Deadlock: every thread waits for another, and none has a timeout.",
        tuple(details),
        FORK_REMEDY if process.is_forked and len(threads) == 1 else _REMEDY,
        tuple((process, thread) for thread in shown),
    )
