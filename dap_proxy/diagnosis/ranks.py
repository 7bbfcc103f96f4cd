"""Which processes are the ranks of a distributed job, and what to call each process."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping

from dap_proxy.diagnosis import process_groups
from dap_proxy.diagnosis.records import Job, Process, Rank

# Each launcher's variables for the rank, the job's size and the number of ranks on the host. One that
# comes earlier may be started by a later one, as torchrun is by srun.
_LAUNCHERS = {
    "RANK": ("WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    "PMI_RANK": ("PMI_SIZE", "MPI_LOCALNRANKS"),
    "PMIX_RANK": ("SLURM_STEP_NUM_TASKS", ""),
    "SLURM_PROCID": ("SLURM_STEP_NUM_TASKS", ""),
}


def from_environment(environment: Mapping[str, str]) -> Rank | None:
    def number(name: str) -> int | None:
        text = environment.get(name, "")
        return int(text) if text.isdecimal() and len(text) < 8 else None

    for variable, (size, local_size) in _LAUNCHERS.items():
        # Slurm gives a batch script the number 0 too, but no step.
        if (rank := number(variable)) is not None and (variable != "SLURM_PROCID" or size in environment):
            return Rank(rank, variable, number(size) or 0, number(local_size) or 0)
    return None


def ancestors(process: Process, by_id: Mapping[tuple[str, int], Process]) -> Iterator[Process]:
    for _ in by_id:
        if (process.host, process.parent) not in by_id:
            return
        process = by_id[process.host, process.parent]
        yield process


def index(job: Job) -> dict[tuple[str, int], Process]:
    return {(process.host, process.pid): process for process in job.processes}


def of_job(job: Job) -> dict[Process, Rank]:
    """Wrapper scripts and workers inherit a rank's number. The rank is the oldest Python process with it."""
    by_id = index(job)
    used = {process.rank.variable for process in job.processes if process.rank}
    variable = next((each for each in (process_groups.MODULE, *_LAUNCHERS) if each in used), None)
    numbered = {each: each.rank for each in job.processes if each.rank and each.rank.variable == variable}
    lines = {each: [it for it in ancestors(each, by_id) if it.rank == each.rank] for each in numbered}
    wrappers = {it for each, line in lines.items() if each.is_python for it in line if not it.is_python}
    return {
        each: rank
        for each, rank in numbered.items()
        if each not in wrappers and all(it in wrappers for it in lines[each])
        if each.is_python or not lines[each]
    }


def numbers(values: Iterable[int]) -> str:
    """Such as "0, 1, 3-7"."""
    parts: list[str] = []
    for _, pairs in itertools.groupby(enumerate(sorted(set(values))), lambda pair: pair[1] - pair[0]):
        run = [value for _, value in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else map(str, run)
    return ", ".join(parts)


def named(values: Iterable[int], noun: str = "rank") -> str:
    distinct = set(values)
    return f"{noun}{'s' * (len(distinct) > 1)} {numbers(distinct)}"


def program(process: Process) -> str:
    """The script or module of a Python process, or else the command's own name."""
    words = [os.path.basename(word) for word in process.command[:3]] or ["?"]
    if words[0].startswith("python") and len(words) > 1:
        if words[1] == "-m" or (words[1] == "-u" and not words[-1].startswith("-")):
            return words[-1]
        if not words[1].startswith("-"):
            return words[1]
    return words[0]


def titles(job: Job) -> dict[Process, str]:
    ranks, by_id = of_job(job), index(job)
    found = {}
    for process in job.processes:
        where = f"pid {process.pid}" + (f" on {process.host}" if process.host else "")
        if process in ranks:
            found[process] = f"rank {ranks[process].number} ({where})"
        elif owner := next((ranks[each] for each in ancestors(process, by_id) if each in ranks), None):
            found[process] = f"a child of rank {owner.number} ({where})"
        else:
            found[process] = f"{program(process)} ({where})"
    return found
