"""Ranks that wait in a collective operation which another rank will not join."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from dap_proxy.diagnosis import process_groups, ranks, wording
from dap_proxy.diagnosis.records import Finding, Frame, Group, Job, Origin, Process, Rank, State, Thread

CAUSES = _GONE, _MISMATCH = "rank-gone", "collective-mismatch"
_MPI = re.compile(r"P?(MPI_\w+?)(_c)?$")
_BINDING = re.compile(r"MPI\.|_ctypes|libffi")
# DistributedDataParallel waits here for the gradients of the other ranks.
_GRADIENTS = "c10d::Reducer::finalize_backward"
_COLLECTIVE = re.compile(r"reduce|barrier|broadcast|bcast|gather|scatter|all_?to_?all|scan", re.IGNORECASE)
# mpi4py's methods for Python objects make some collectives out of sends and receives.
_MPI4PY = re.compile(r"__pyx_.*mpi4py.*(?:PyMPI|Comm|comm)_\d*([a-z]+)(?:_p2p|_intra)?$")
_COPY = re.compile(r"\+|_*mem(cpy|move)")
_LEAVING = re.compile(r"finalize|destroy_process_group", re.IGNORECASE)
_REMEDY = "All ranks of a group must call the same collectives in order. Look for a branch on the rank."
_GONE_REMEDY = "Look in the job's output for an error or an early return. Every rank must join a collective."


class Call(NamedTuple):
    name: str
    # The user's line that makes the call.
    place: str


def call_in(frames: Sequence[Frame]) -> Call | None:
    """The outermost communication function that the newest frame of the user's has called."""
    name = ""
    for frame in frames:
        if frame.origin is Origin.USER:
            return Call(name, wording.place(frame)) if name else None
        if frame.file.endswith(process_groups.FILE):
            name = frame.function
        elif frame.function == _GRADIENTS:
            name = "all_reduce"
        elif frame.library and (match := _MPI.match(frame.function)):
            name = match[1]
        elif frame.library and name and (match := _MPI4PY.match(frame.function)):
            name = f"MPI_{match[1].capitalize()}"
    return Call(name, "") if name else None


def is_called_by_python(thread: Thread) -> bool:
    """Whether only a binding stands between Python and MPI, so that one line is one call."""
    newest = list(itertools.takewhile(lambda frame: not frame.is_python, thread.frames))
    callers = itertools.takewhile(lambda frame: not _MPI.match(frame.function), reversed(newest))
    return all(frame.origin is Origin.PYTHON or _BINDING.match(frame.library) for frame in callers)


class _Waiter(NamedTuple):
    process: Process
    thread: Thread
    call: Call

    @property
    def operation(self) -> tuple[str, Group | None]:
        return self.call.name, self.thread.group

    @property
    def is_leaving(self) -> bool:
        return bool(_LEAVING.search(self.call.name))


def _is_transferring(thread: Thread) -> bool:
    """Gloo works on threads of its own, while the caller sleeps."""
    is_gloos = any(frame.function.startswith("c10d::ProcessGroupGloo::runLoop") for frame in thread.native)
    return is_gloos and thread.state is not State.BLOCKED


def is_copying(thread: Thread, is_in_kernel: bool) -> bool:
    """MPI moves data on the caller's thread. A stripped C library has no names for its kinds of `memcpy`."""
    names = [frame.function for frame in thread.native[:1] if frame.library.startswith("libc.")]
    return any(it.startswith("process_vm_") or (not is_in_kernel and _COPY.match(it)) for it in names)


def _waiter(process: Process) -> _Waiter | None:
    """A halted rank stays in its call, however healthy the job."""
    if process.is_halted or any(map(_is_transferring, process.threads)):
        return None
    for thread in process.threads:
        call = call_in(thread.frames) if thread.stays else None
        if call and (_COLLECTIVE.search(call.name) or _LEAVING.search(call.name)):
            return _Waiter(process, thread, call)
    return None


def _gone(job: Job, members: dict[Process, Rank]) -> set[int]:
    """A rank is gone only if the launchers of all ranks were looked at, and all their children were read."""
    size, by_id = max(rank.size for rank in members.values()), ranks.index(job)
    launched = {}
    for process, rank in members.items():
        launcher = next((it for it in ranks.ancestors(process, by_id) if it.rank != rank), None)
        if launcher:
            launched[launcher] = rank.local_size
    is_read = not job.silent_hosts and all(process.threads for process in job.processes)
    seen = {rank.number for rank in members.values()}
    return set(range(size)) - seen if is_read and sum(launched.values()) == size else set()


def _stuck(waiters: Mapping[int, _Waiter], lost: set[int], everyone: set[int]) -> dict[int, _Waiter]:
    """Takes away each rank whose group is unknown, is complete, or has a rank that may yet come."""
    stuck = dict(waiters)

    def may_go_on(it: _Waiter) -> bool:
        if not it.thread.group:
            return True
        peers = set(it.thread.group.ranks) or everyone
        is_complete = all(each in stuck and stuck[each].operation == it.operation for each in peers)
        return is_complete or not peers <= stuck.keys() | lost

    while True:
        verdicts = {it.operation: it for it in stuck.values()}
        free = {operation for operation, it in verdicts.items() if may_go_on(it)}
        if not free:
            return stuck
        stuck = {number: it for number, it in stuck.items() if it.operation not in free}


def _subject(numbers: Collection[int]) -> str:
    return f"{ranks.named(numbers)} {'are' if len(numbers) > 1 else 'is'}"


def _details(waiters: Mapping[int, _Waiter], finalizing: Collection[int]) -> list[str]:
    names_groups = len({it.thread.group for it in waiters.values() if not it.is_leaving}) > 1
    places: dict[str, list[int]] = {"the interpreter is finalizing": [*finalizing]} if finalizing else {}
    for number, (_, thread, call) in waiters.items():
        group = thread.group if names_groups else None
        name = f"{call.name} in group {group.name} ({ranks.named(group.ranks)})" if group else call.name
        places.setdefault(f"{name}, {call.place}".removesuffix(", "), []).append(number)
    ordered = sorted(places.items(), key=lambda it: len(it[1]))
    return [f"{ranks.named(numbers)}: {text}" for text, numbers in ordered]


def find(job: Job) -> Iterator[Finding]:
    members = ranks.of_job(job)
    seen = {rank.number for rank in members.values()}
    # A number that occurs twice means two jobs.
    if not members or len(seen) < len(members):
        return
    waiters = {rank.number: it for process, rank in members.items() if (it := _waiter(process))}
    finalizing = {rank.number for it, rank in members.items() if it.is_finalizing} - waiters.keys()
    leaving = finalizing | {number for number, it in waiters.items() if it.is_leaving}
    everyone, gone = seen.union(range(max(rank.size for rank in members.values()))), _gone(job, members)
    stuck = _stuck({it: waiters[it] for it in waiters.keys() - leaving}, gone | leaving, everyone)
    groups = {it.thread.group for it in stuck.values()}
    awaited = {number for group in groups if group for number in group.ranks or everyone}
    if gone & awaited:
        cause, summary = _GONE, f"Ranks wait in a collective, and {_subject(gone & awaited)} gone."
    elif len({it.operation for it in stuck.values()}) > 1:
        cause, summary = _MISMATCH, "Ranks wait in different collectives."
    elif leaving & awaited:
        cause = _MISMATCH
        summary = f"Ranks wait in a collective, while {_subject(leaving & awaited)} shutting down."
    else:
        return
    shown = {number: it for number, it in waiters.items() if number in awaited}
    details, threads = _details(shown, finalizing & awaited), [it[:2] for it in shown.values()]
    yield Finding(cause, summary, tuple(details), _GONE_REMEDY if cause == _GONE else _REMEDY, tuple(threads))
