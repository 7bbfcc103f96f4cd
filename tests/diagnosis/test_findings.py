"""The diagnosis on made-up records, for what is hard to stage."""

import json

import attrs
import pytest

from dap_proxy.diagnosis import grouping, ranks, serial
from dap_proxy.diagnosis.communicators import WORLD
from dap_proxy.diagnosis.findings import diagnose
from dap_proxy.diagnosis.records import (
    Frame,
    Group,
    Job,
    Origin,
    Process,
    Rank,
    State,
    Thread,
    Wait,
    WaitKind,
)

LAUNCHER = Process(1, (Thread(1, "MainThread", State.BLOCKED),), is_python=True)


def rank(number, call, size=3, **changes):
    frames = (Frame(call, Origin.LIBRARY, "libmpi.so"), Frame("main", Origin.USER, "", "train.py", 7))
    thread = Thread(
        10 + number,
        "MainThread",
        State.RUNNING,
        frames,
        stays=changes.pop("stays", True),
        group=changes.pop("group", WORLD),
    )
    fields = {"parent": 1, "is_python": True, "rank": Rank(number, "PMI_RANK", size, size), **changes}
    return Process(10 + number, (thread,), **fields)


def causes(*processes, **silent_hosts):
    return [finding.cause for finding in diagnose(Job(processes, silent_hosts))]


def test_a_rank_is_gone_only_if_all_were_looked_for():
    left = rank(0, "MPI_Barrier"), rank(2, "MPI_Barrier")
    assert diagnose(Job((LAUNCHER, *left)))[0].summary == "Ranks wait in a collective, and rank 1 is gone."
    assert causes(*left) == []
    assert causes(LAUNCHER, *left, node2="no answer") == []
    assert causes(LAUNCHER, *left, Process(11, parent=1, problem="denied")) == []


@pytest.mark.parametrize(
    ("odd", "found"),
    [
        (rank(2, "MPI_Bcast"), ["collective-mismatch"]),
        (rank(2, "MPI_Finalize"), ["collective-mismatch"]),
        (rank(2, "MPI_Bcast", stays=False), []),
        (rank(2, "MPI_Bcast", is_halted=True), []),
        (rank(2, "MPI_Bcast", group=None), []),
        (rank(2, "MPI_Recv"), []),
        (rank(2, "dgemm"), []),
        (rank(2, "PMPI_Barrier"), []),
    ],
)
def test_what_the_odd_rank_must_do_to_be_blamed(odd, found):
    assert causes(LAUNCHER, rank(0, "MPI_Barrier"), rank(1, "MPI_Barrier"), odd) == found


def test_a_group_that_is_complete_releases_those_who_wait_for_its_ranks():
    pair, other = Group("1", (0, 1)), Group("2", (1, 2))
    first, last = rank(0, "MPI_Bcast", group=pair), rank(2, "MPI_Barrier", group=other)
    assert causes(LAUNCHER, first, rank(1, "MPI_Bcast", group=pair), last) == []
    assert causes(LAUNCHER, first, rank(1, "MPI_Barrier", group=other), last) == []
    assert causes(LAUNCHER, first, rank(1, "MPI_Barrier", group=pair), rank(2, "dgemm")) == [
        "collective-mismatch"
    ]
    assert causes(LAUNCHER, first, rank(1, "MPI_Bcast", group=pair)) == []


def test_wrappers_and_workers_are_no_ranks():
    shell = rank(0, "wait", is_python=False)
    python, worker = (
        attrs.evolve(shell, pid=20, parent=10, is_python=True),
        attrs.evolve(rank(0, ""), pid=21, parent=20),
    )
    under_slurm = attrs.evolve(LAUNCHER, rank=Rank(0, "SLURM_PROCID"))
    titles = ranks.titles(Job((under_slurm, shell, python, worker)))
    assert list(titles.values()) == [
        "? (pid 1)",
        "? (pid 10)",
        "rank 0 (pid 20)",
        "a child of rank 0 (pid 21)",
    ]
    assert ranks.named([5, 0, 1, 3, 4, 6]) == "ranks 0, 1, 3-6"


def waiting(*owners, **changes):
    threads = (
        Thread(tid, f"t{tid}", State.BLOCKED, wait=Wait(WaitKind.LOCK, "a lock", each))
        for tid, each in enumerate(owners)
    )
    first, *rest = threads
    return Process(0, (attrs.evolve(first, **changes), *rest))


def test_each_cycle_is_one_deadlock_without_the_threads_that_only_queue_behind_it():
    findings = diagnose(Job((waiting((1,), (2,), (1,), (4, 5), (), (3,)),)))
    assert [[thread.tid for _, thread in each.threads] for each in findings] == [[1, 2], [3, 5]]
    assert causes(waiting((1,), (0,), state=State.WAKING)) == []


def test_a_thread_that_another_waits_for_is_not_idle():
    process = waiting((1,), (), ())
    assert [grouping.is_idle(process, thread) for thread in process.threads] == [False, False, True]


def test_a_report_survives_the_way_between_hosts():
    job = Job((attrs.evolve(waiting((0,)), host="a"), rank(1, "MPI_Bcast", host="a")))
    report = json.loads(json.dumps(serial.to_json(job, [])))
    assert (
        json.loads(json.dumps(serial.to_json(Job(tuple(serial.processes_from_json(report, "a"))), [])))
        == report
    )
    with pytest.raises(ValueError, match="version 2"):
        serial.processes_from_json({**report, "version": 2}, "a")
