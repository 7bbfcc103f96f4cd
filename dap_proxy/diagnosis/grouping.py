"""Threads with equal stacks as one group, and the odd ones first."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from dap_proxy.diagnosis import ranks
from dap_proxy.diagnosis.causes import collectives
from dap_proxy.diagnosis.records import Finding, Frame, Job, Origin, Process, State, Thread, WaitKind

Member = tuple[Process, Thread]


class Group(NamedTuple):
    members: list[Member]
    # What all members' stacks end in. Threads that run differ in their newest native frames.
    frames: tuple[Frame, ...]


def _bare(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    return tuple(frame._replace(locals=()) if frame.locals else frame for frame in frames)


def _key(process: Process, thread: Thread) -> object:
    frames = thread.frames
    if not thread.is_asleep:
        start = next((at for at, it in enumerate(frames) if it.is_python or it.origin is Origin.USER), None)
        frames = frames[-2:] if start is None else frames[start:]
    # Waits that name different threads must each be told.
    wait = thread.wait and (
        thread.wait.kind,
        tuple(getattr(process.thread(it), "name", "") for it in thread.wait.owners),
    )
    # Ranks may be in different collectives on one line.
    call = collectives.call_in(thread.frames)
    return _bare(frames), call, thread.is_asleep, wait, thread.tid in (process.gil_holder, *process.attached)


def _common(members: Sequence[Member]) -> tuple[Frame, ...]:
    rows = zip(*(reversed(_bare(thread.frames)) for _, thread in members), strict=False)
    count = len(list(itertools.takewhile(lambda row: len(set(row)) == 1, rows)))
    frames = members[0][1].frames
    return frames[len(frames) - count :]


def is_idle(process: Process, thread: Thread) -> bool:
    """Whether it sleeps as a pool's thread does: in no wait between threads, and under no user code."""
    if thread.tid in (process.pid, process.gil_holder, *process.attached) or not thread.is_asleep:
        return False
    if thread.wait and (thread.wait.owners or thread.wait.kind is WaitKind.GIL):
        return False
    if any(thread.tid in other.wait.owners for other in process.threads if other.wait):
        return False
    return not any(
        frame.origin is Origin.USER or (frame.is_python and frame.origin is Origin.LIBRARY)
        for frame in thread.frames
    )


def launchers(job: Job) -> set[Process]:
    """The processes that have started ranks, and only wait for them."""
    by_id = ranks.index(job)
    above = {each for process in ranks.of_job(job) for each in ranks.ancestors(process, by_id)}
    return {
        process
        for process in above
        if process.threads and not any(it.state is State.SPINNING for it in process.threads)
    }


def group(members: Sequence[Member], job: Job, findings: Sequence[Finding]) -> list[Group]:
    """Those of a finding come first, then the ranks' main threads, and among equals the smallest."""
    by_key: dict[object, list[Member]] = {}
    for member in members:
        by_key.setdefault(_key(*member), []).append(member)
    involved, ranked = {thread for finding in findings for _, thread in finding.threads}, ranks.of_job(job)

    def order(members: list[Member]) -> tuple[bool, bool, int]:
        return (
            not any(thread in involved for _, thread in members),
            not any(process in ranked and thread.tid == process.pid for process, thread in members),
            len(members),
        )

    return [Group(each, _common(each)) for each in sorted(by_key.values(), key=order)]
