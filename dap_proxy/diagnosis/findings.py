"""The diagnosis: each cause that the records bear out. A job that is healthy, or only slow, has none."""

from dap_proxy.diagnosis import deadlocks
from dap_proxy.diagnosis.causes import (
    collectives,
    finalization,
    freed_object,
    gil_spin,
    lost_mutex,
    missing_gil,
    openmp_fork,
    sqlite,
    standstill,
)
from dap_proxy.diagnosis.records import Finding, Job

_OF_HANGS = (lost_mutex.find, openmp_fork.find, gil_spin.find)
_OF_CRASHES = (finalization.find, missing_gil.find, freed_object.find)


def diagnose(job: Job) -> list[Finding]:
    found: list[Finding] = []
    for process in job.processes:
        if process.crash:
            found += [finding for find in _OF_CRASHES for finding in find(process)]
        else:
            own = [sqlite.refine(deadlock) for deadlock in deadlocks.find(process)]
            own += [finding for find in _OF_HANGS for finding in find(process)]
            found += own or standstill.find(process)
    return [*found, *collectives.find(job)]
