"""System calls that `os` lacks, always or in an interpreter built for old kernels, as conda's is."""

import os
import re

from dap_proxy.arch.cpu import Syscall


def _call(number: int, *arguments: int | bytes) -> int:
    import ctypes

    result: int = ctypes.CDLL(None, use_errno=True).syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memfd_create(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    return _call(Syscall.MEMFD_CREATE, name.encode(), 1)  # MFD_CLOEXEC


def pidfd_open(pid: int) -> int:
    return os.pidfd_open(pid) if hasattr(os, "pidfd_open") else _call(Syscall.PIDFD_OPEN, pid, 0)


def has_ended(pid: int) -> bool:
    """For kernels without `pidfd_open`. A process whose first thread has ended is a zombie, but may live."""
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            return bool(re.search(rb"\nState:\s+[ZX].*\nThreads:\s+[01]\n", file.read(), re.DOTALL))
    except OSError:
        return True


def setns(fd: int) -> None:
    _call(Syscall.SETNS, fd, 0)


def robust_list(tid: int) -> int:
    """The address of a thread's list of robust mutexes, or 0."""
    import ctypes

    head, size = ctypes.c_size_t(), ctypes.c_size_t()
    ctypes.CDLL(None).syscall(Syscall.GET_ROBUST_LIST, tid, ctypes.byref(head), ctypes.byref(size))
    return head.value


def signal_thread(pid: int, tid: int, number: int) -> None:
    """A thread that has ended gets nothing."""
    import ctypes

    ctypes.CDLL(None).syscall(Syscall.TGKILL, pid, tid, number)
