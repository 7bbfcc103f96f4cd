"""System calls that `os` lacks in an interpreter built for old kernels, as conda's is."""

import os

_MEMFD_CREATE, _PIDFD_OPEN = 319, 434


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
