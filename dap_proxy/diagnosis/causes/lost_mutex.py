"""A mutex whose owner no longer exists, which is usual after a fork in a program with threads."""

from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.deadlocks import is_stuck
from dap_proxy.diagnosis.records import Finding, Process, WaitKind

FORK_REMEDY = (
    "This process was forked, and a fork keeps only the thread that calls it. "
    'Start it with multiprocessing\'s "spawn" or "forkserver" method instead.'
)
_REMEDY = "Unlock the mutex on every path out of that thread, as std::lock_guard does."


def find(process: Process) -> Iterator[Finding]:
    threads = [
        thread
        for thread in process.threads
        if thread.wait and thread.wait.kind is WaitKind.MUTEX and is_stuck(thread)
        if any(not process.thread(owner) for owner in thread.wait.owners)
    ]
    if threads:
        yield Finding(
            "lost-mutex",
            "A mutex is held by a thread that this process does not have.",
            tuple(wording.sentence(process, thread) for thread in threads),
            FORK_REMEDY if process.is_forked else _REMEDY,
            tuple((process, thread) for thread in threads),
        )
