"""Reaching a process whose pid or network namespace is not ours, as in a container."""

import contextlib
import fcntl
import os
import socket
from collections.abc import Callable

from dap_proxy import syscalls
from dap_proxy.process import procfs

_NS_GET_USERNS = 0xB701


def foreign(tid: int, kind: str) -> str | None:
    """The name of a thread's namespace of this kind, such as `net`. None if it is ours, or is not known."""
    with contextlib.suppress(OSError):
        if (theirs := os.readlink(f"/proc/{tid}/ns/{kind}")) != os.readlink(f"/proc/self/ns/{kind}"):
            return theirs
    return None


class ThreadIds:
    """In a pid namespace, the ids that a program has for its threads are not ours for them."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.own_pid = self._inner(pid) if foreign(pid, "pid") else pid
        self._outer: dict[int, int] | None = {} if foreign(pid, "pid") else None

    @staticmethod
    def _inner(tid: int) -> int:
        return int((procfs.status(tid, "NSpid") or ["0"])[-1])

    def outer(self, tid: int) -> int:
        """Our id for a thread that the program knows by this one. One that has ended keeps its id."""
        if self._outer is None or not tid:
            return tid
        tasks = f"/proc/{self._pid}/task"
        if not os.path.exists(f"{tasks}/{self._outer.get(tid)}"):
            known = {outer: inner for inner, outer in self._outer.items()}
            with contextlib.suppress(OSError):
                self._outer = {known.get(it) or self._inner(it): it for it in map(int, os.listdir(tasks))}
        return self._outer.get(tid, tid)


def _join_network(tid: int) -> None:
    network = os.open(f"/proc/{tid}/ns/net", os.O_RDONLY)
    try:
        syscalls.setns(network)
    except PermissionError:
        # Whoever has made a user namespace has every right inside it.
        syscalls.setns(fcntl.ioctl(network, _NS_GET_USERNS))
        syscalls.setns(network)
    else:
        # The program trusts a socket of its own user, and may have no name for ours.
        with contextlib.suppress(OSError):
            os.seteuid(os.stat(f"/proc/{tid}").st_uid)


def socket_in_network_of(tid: int, make: Callable[[], socket.socket]) -> socket.socket:
    """A socket stays in the namespace that it was made in. A child makes it, since joining one is for good.

    Raises OSError.
    """
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if not (child := os.fork()):
                try:
                    _join_network(tid)
                    made = make()
                    socket.send_fds(theirs, [b"\0"], [made.fileno()])
                except OSError as error:
                    theirs.send(bytes([error.errno or 0]))
                finally:
                    os._exit(0)
        answer, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
    os.waitpid(child, 0)
    if not descriptors:
        number = int.from_bytes(answer, "little")
        raise OSError(number, os.strerror(number))
    os.set_inheritable(descriptors[0], False)
    return socket.socket(fileno=descriptors[0])
