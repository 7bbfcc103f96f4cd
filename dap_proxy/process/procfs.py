"""What /proc tells of processes and threads without access to their memory."""

import os
from collections.abc import Iterable
from typing import NamedTuple

_FORKED_WITHOUT_EXEC = 0x40
_CHUNK = 1 << 16


def read(path: str) -> bytes:
    """A file under /proc, or nothing if it is gone or forbidden."""
    try:
        fd = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(fd, _CHUNK), b""))
        finally:
            os.close(fd)
    except OSError:
        return b""


def yama_scope() -> int:
    return int(read("sys/kernel/yama/ptrace_scope") or 0)


class Stat(NamedTuple):
    # The letter that ps shows.
    state: str
    parent: int
    is_forked: bool
    threads: int

    @property
    def has_ended(self) -> bool:
        """A process whose first thread has ended is shown as a zombie, though its others may live."""
        return self.state in "ZX" and self.threads <= 1


def stat(tid: int) -> Stat | None:
    fields = read(f"{tid}/task/{tid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    return Stat(
        fields[0].decode(), int(fields[1]), bool(int(fields[6]) & _FORKED_WITHOUT_EXEC), int(fields[17])
    )


def is_alive(pid: int) -> bool:
    return bool((found := stat(pid)) and not found.has_ended)


def status(tid: int, field: str) -> list[str]:
    """The words of one line of the status file."""
    return read(f"{tid}/status").partition(f"\n{field}:".encode())[2].partition(b"\n")[0].decode().split()


def is_anothers(pid: int) -> bool:
    """Whether it belongs to another user, and we are not root."""
    return bool(os.getuid()) and status(pid, "Uid")[:1] != [str(os.getuid())]


class Activity(NamedTuple):
    """How much a thread has run so far."""

    nanoseconds: int
    turns: int


def activity(tid: int) -> Activity:
    nanoseconds, _, turns = read(f"{tid}/task/{tid}/schedstat").split() or (b"0", b"0", b"0")
    return Activity(int(nanoseconds), int(turns))


def command(pid: int) -> list[str]:
    return read(f"{pid}/cmdline").decode(errors="replace").rstrip("\0").split("\0")


def environment(pid: int) -> dict[str, str]:
    """As it was when the process started."""
    entries = (entry.partition("=") for entry in read(f"{pid}/environ").decode(errors="replace").split("\0"))
    return {name: value for name, _, value in entries}


def parents() -> dict[int, int]:
    """The parent of each live process."""
    stats = ((int(name), stat(int(name))) for name in os.listdir("/proc") if name.isdigit())
    return {pid: each.parent for pid, each in stats if each and not each.has_ended}


def with_descendants(roots: Iterable[int], parent_of: dict[int, int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in parent_of.items():
        children.setdefault(parent, []).append(pid)
    found = list(roots)
    for pid in found:
        found += children.pop(pid, ())
    return list(dict.fromkeys(found))
