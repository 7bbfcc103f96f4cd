"""Which child processes get a session, and what they are called."""

import os
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from dap_proxy import lazy
from dap_proxy.process import procfs
from dap_proxy.process.process import DELETED
from dap_proxy.symbols.usercode import is_interpreter

if TYPE_CHECKING:
    from dap_proxy.diagnosis import ranks, records
else:
    ranks, records = (lazy.module(f"dap_proxy.diagnosis.{name}") for name in ("ranks", "records"))


def _runs_python(pid: int) -> bool:
    """Each line of the map ends with the path of a file."""
    lines = os.fsdecode(procfs.read(f"{pid}/maps")).split("\n")
    return any(is_interpreter(line.removesuffix(DELETED)) for line in lines)


def _rank(pid: int) -> int | None:
    rank = ranks.from_environment(procfs.environment(pid))
    return rank.number if rank else None


def is_chosen(pid: int, chosen: Collection[int] | None) -> bool:
    """A rank's own children inherit its number, and so go with it."""
    return chosen is None or _rank(pid) in (None, *chosen)


def title(pid: int, role: str) -> str:
    """A rank goes by its number, whichever launcher has given it one."""
    rank, stat = _rank(pid), procfs.stat(pid)
    return f"rank {rank}" if rank is not None and stat and _rank(stat.parent) != rank else role


def existing(root: int) -> Iterator[tuple[int, str]]:
    """The nearest descendants that run Python and are not being debugged. Each offers its own in turn."""
    parents = procfs.parents()
    waiting = [root]
    for parent in waiting:
        for pid in (each for each in parents if parents[each] == parent and each != os.getpid()):
            command = procfs.command(pid)
            if not _runs_python(pid):
                waiting.append(pid)
            elif procfs.status(pid, "TracerPid") == ["0"] and not re.search(
                "resource_tracker|dap.proxy|debugpy", " ".join(command)
            ):
                yield pid, ranks.program(records.Process(pid, command=tuple(command)))
