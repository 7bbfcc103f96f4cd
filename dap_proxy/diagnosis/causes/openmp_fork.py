"""A child that was forked after an OpenMP region. libgomp still counts on the parent's thread pool."""

from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.records import Finding, Origin, Process, State, Thread


def _in_libgomp(thread: Thread, depth: int | None = None) -> bool:
    return any(frame.library.startswith("libgomp") for frame in thread.native[:depth])


def find(process: Process) -> Iterator[Finding]:
    team = [thread for thread in process.threads if _in_libgomp(thread)]
    # With no other thread of OpenMP's, nothing can end a wait at its barrier.
    if not process.is_forked or len(team) != 1 or not all(thread.native for thread in process.threads):
        return
    thread = team[0]
    # A thread of the child's own pool waits there too, for work. Nothing but the C library has called it.
    is_called = any(
        it.origin is not Origin.SYSTEM and not it.library.startswith("libgomp") for it in thread.native
    )
    if is_called and _in_libgomp(thread, 2) and thread.state in (State.BLOCKED, State.SPINNING):
        yield Finding(
            "openmp-after-fork",
            "A forked process waits in libgomp for OpenMP threads that stayed behind in its parent.",
            (f"{wording.name(process, thread.tid)}{wording.whereabouts(thread)}: alone in libgomp",),
            'Start it with multiprocessing\'s "spawn" or "forkserver" method, or set OMP_NUM_THREADS=1.',
            ((process, thread),),
        )
