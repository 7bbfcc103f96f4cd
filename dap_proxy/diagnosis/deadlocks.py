"""Cycles of threads that wait for each other."""

from collections.abc import Iterator

from dap_proxy.diagnosis import wording
from dap_proxy.diagnosis.records import Finding, Process, State, Thread, WaitKind

_GIL_REMEDY = (
    "Release the GIL before you wait in native code (Py_BEGIN_ALLOW_THREADS, py::gil_scoped_release), "
    "so that the thread you wait for can take it."
)
_JOIN_REMEDY = "Do not wait for a thread's end while it needs something that you hold."
_DETACH_REMEDY = (
    "Detach before you wait in native code (Py_BEGIN_ALLOW_THREADS, py::gil_scoped_release), or use a "
    "PyMutex. Without a GIL, a garbage collection still waits for every attached thread."
)
_REMEDIES = {WaitKind.GIL: _GIL_REMEDY, WaitKind.WORLD_STOP: _DETACH_REMEDY, WaitKind.JOIN: _JOIN_REMEDY}
_ORDER_REMEDY = "Take the locks in the same order in every thread."
_SELF_REMEDY = "Do not take the lock again while you hold it, or use a recursive one such as threading.RLock."


def is_stuck(thread: Thread) -> bool:
    """Whether only the owners can end its wait. One that wants the GIL, or a stop, wakes to ask again."""
    wait = thread.wait
    if not wait or wait.has_timeout or not thread.stays:
        return False
    if wait.kind is WaitKind.WORLD_STOP:
        return True
    return thread.is_asleep if wait.kind is WaitKind.GIL else thread.state is State.BLOCKED


def _cycles(edges: dict[int, tuple[int, ...]]) -> Iterator[list[int]]:
    """Each is followed from its oldest thread. That need not have the lowest id, since ids wrap around."""
    # Threads whose owners can all go on are taken away, until each one that is left leads to a cycle.
    while True:
        while free := {tid for tid, owners in edges.items() if not any(each in edges for each in owners)}:
            edges = {tid: owners for tid, owners in edges.items() if tid not in free}
        if not edges:
            return
        path = [next(iter(edges))]
        while (following := next(each for each in edges[path[-1]] if each in edges)) not in path:
            path.append(following)
        cycle = path[path.index(following) :]
        yield cycle
        edges = {tid: owners for tid, owners in edges.items() if tid not in cycle}


def find(process: Process) -> Iterator[Finding]:
    stuck = {
        thread.tid: (thread, thread.wait) for thread in process.threads if thread.wait and is_stuck(thread)
    }
    for cycle in _cycles({tid: wait.owners for tid, (_, wait) in stuck.items()}):
        threads, kinds = [stuck[tid][0] for tid in cycle], {stuck[tid][1].kind for tid in cycle}
        names = wording.listed([wording.name(process, tid) for tid in cycle])
        if len(cycle) == 1:
            summary, remedy = f"Deadlock: {names} waits for itself.", _SELF_REMEDY
        else:
            summary = f"Deadlock: {names} wait for each other."
            remedy = next((text for kind, text in _REMEDIES.items() if kind in kinds), _ORDER_REMEDY)
        details = tuple(wording.sentence(process, thread) for thread in threads)
        yield Finding("deadlock", summary, details, remedy, tuple((process, each) for each in threads))
