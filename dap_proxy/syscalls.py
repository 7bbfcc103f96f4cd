"""System calls that `os` lacks, always or in an interpreter built for old kernels, as conda's is."""

import os

_GET_ROBUST_LIST, _MEMFD_CREATE, _PIDFD_OPEN = 274, 319, 434


def _call(number: int, *arguments: int | bytes) -> int:
    import ctypes

    result: int = ctypes.CDLL(None, use_errno=True).syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memfd_create(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    return _call(_MEMFD_CREATE, name.encode(), 1)  # MFD_CLOEXEC


def pidfd_open(pid: int) -> int:
    return os.pidfd_open(pid) if hasattr(os, "pidfd_open") else _call(_PIDFD_OPEN, pid, 0)


def robust_list(tid: int) -> int:
    """The address of a thread's list of robust mutexes, or 0."""
    import ctypes

    head, size = ctypes.c_size_t(), ctypes.c_size_t()
    ctypes.CDLL(None).syscall(_GET_ROBUST_LIST, tid, ctypes.byref(head), ctypes.byref(size))
    return head.value
