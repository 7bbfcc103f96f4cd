"""Threads that share an sqlite3 connection which calls back into Python."""

import attrs

from dap_proxy.diagnosis.records import Finding, Thread, WaitKind


def _waits_in_sqlite(thread: Thread, kind: WaitKind) -> bool:
    is_inside = any("sqlite3" in frame.library or "sqlite3" in frame.function for frame in thread.native)
    return is_inside and bool(thread.wait and thread.wait.kind is kind)


def refine(deadlock: Finding) -> Finding:
    """One thread has SQLite's mutex and wants the GIL for a callback. The other has them the other way."""
    threads = [thread for _, thread in deadlock.threads]
    if not all(
        any(_waits_in_sqlite(each, kind) for each in threads) for kind in (WaitKind.GIL, WaitKind.MUTEX)
    ):
        return deadlock
    return attrs.evolve(
        deadlock,
        cause="sqlite-shared-connection",
        summary=f"{deadlock.summary} They share an SQLite connection, and one of its queries calls Python.",
        remedy="Give each thread a connection of its own, or hold one threading.Lock around every use of it.",
    )
