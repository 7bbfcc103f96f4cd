"""A crash on a Python object that has been freed."""

from collections.abc import Iterator

from dap_proxy.diagnosis.records import Finding, Process


def find(process: Process) -> Iterator[Finding]:
    crash = process.crash
    if crash and crash.freed and (thread := process.thread(crash.tid)):
        yield Finding(
            "freed-object",
            "A Python object that is still in use has no references left: it is freed, or being freed.",
            tuple(f"{holder} points to what was a {kind}" for holder, kind in crash.freed),
            "Look for a missing Py_INCREF or an extra Py_DECREF. PYTHONMALLOC=debug makes it crash sooner.",
            ((process, thread),),
        )
