"""Ranks that wait in a collective operation which another rank will not join."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dap_proxy.diagnosis import ranks, wording
from dap_proxy.diagnosis.records import Finding, Job, Origin, Process, Rank, Thread

CAUSES = _GONE, _MISMATCH = "rank-gone", "collective-mismatch"
_TORCH = "/torch/distributed/distributed_c10d.py"
_MPI = re.compile(r"P?(MPI_\w+?)(_c)?$")
_COLLECTIVE = re.compile(r"reduce|barrier|broadcast|bcast|gather|scatter|all_?to_?all|scan", re.IGNORECASE)
# Calls in which a rank waits for others, but which may pair with a call of another name.
_OTHER_WAIT = re.compile(r"send|recv|wait|probe|finalize|destroy_process_group", re.IGNORECASE)
_LEAVING = re.compile(r"finalize|destroy_process_group", re.IGNORECASE)
_REMEDY = "All ranks of a group must call the same collectives in order. Look for a branch on the rank."
_GONE_REMEDY = "Look in the job's output for an error or an early return. Every rank must join a collective."


class Call(NamedTuple):
    name: str
    # The user's line that makes the call.
    place: str
    thread: Thread


def call_of(thread: Thread) -> Call | None:
    """The outermost communication function that the newest frame of the user's has called."""
    name = ""
    for frame in thread.frames:
        if frame.origin is Origin.USER:
            return Call(name, wording.place(frame), thread) if name else None
        if frame.file.endswith(_TORCH):
            name = frame.function
        elif frame.library and (match := _MPI.match(frame.function)):
            name = match[1]
    return Call(name, "", thread) if name else None


def _waits_in(process: Process) -> Call | None:
    calls = (call_of(thread) for thread in process.threads if thread.stays)
    return next(
        (it for it in calls if it and (_COLLECTIVE.search(it.name) or _OTHER_WAIT.search(it.name))), None
    )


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


def _subject(numbers: Collection[int]) -> str:
    return f"{ranks.named(numbers)} {'are' if len(numbers) > 1 else 'is'}"


def find(job: Job) -> Iterator[Finding]:
    members = ranks.of_job(job)
    # A number that occurs twice means two jobs.
    if not members or len({rank.number for rank in members.values()}) < len(members):
        return
    # A halted rank stays in its call, however healthy the job.
    calls = {each: call for each in members if not each.is_halted and (call := _waits_in(each))}
    names = {call.name for call in calls.values() if _COLLECTIVE.search(call.name)}
    # A rank that still computes may yet come, and release the others.
    if not names or any(process not in calls and not process.is_finalizing for process in members):
        return
    places: dict[str, list[int]] = {}
    for process, rank in members.items():
        call = calls.get(process)
        text = f"{call.name}, {call.place}".removesuffix(", ") if call else "the interpreter is finalizing"
        places.setdefault(text, []).append(rank.number)
    details = [
        f"{ranks.named(numbers)}: {text}"
        for text, numbers in sorted(places.items(), key=lambda it: len(it[1]))
    ]
    threads = tuple((process, call.thread) for process, call in calls.items())
    leaving = [
        rank.number for it, rank in members.items() if it not in calls or _LEAVING.search(calls[it].name)
    ]
    if gone := _gone(job, members):
        summary = f"Ranks wait in a collective, and {_subject(gone)} gone."
        yield Finding(_GONE, summary, tuple(details), _GONE_REMEDY, threads)
    elif len(names) > 1:
        yield Finding(_MISMATCH, "Ranks wait in different collectives.", tuple(details), _REMEDY, threads)
    elif leaving:
        summary = f"Ranks wait in a collective, while {_subject(leaving)} shutting down."
        yield Finding(_MISMATCH, summary, tuple(details), _REMEDY, threads)
