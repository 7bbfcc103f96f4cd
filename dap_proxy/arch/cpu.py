"""The facts about this machine's processor that the rest of the code asks for by their role.

The debuggers' own Pythons import this file too, so it needs only the standard library.
"""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from dap_proxy.arch import MACHINE

if TYPE_CHECKING or MACHINE == "x86_64":
    from dap_proxy.arch.x86_64.cpu import *  # noqa: F403
else:
    from dap_proxy.arch.aarch64.cpu import *  # noqa: F403


def syscalls(*names: str) -> tuple[int, ...]:
    """Those that this processor has. Newer ones lack the calls that others have superseded."""
    known = Syscall.__members__  # noqa: F405
    return tuple(known[name] for name in names if name in known)


def is_fatal_trap(instruction: bytes) -> bool:
    """Whether it is that of `__builtin_trap`, on a processor where that raises SIGTRAP."""
    unmarked = int.from_bytes(instruction, "little") & TRAP_MASK  # noqa: F405
    return unmarked == int.from_bytes(TRAP_INSTRUCTION, "little") and instruction not in DEBUG_TRAPS  # noqa: F405


EINTR = 2**64 - errno.EINTR
# A thread that waits on a futex is in one of these.
FUTEX_CALLS = syscalls("FUTEX", "RESTART_SYSCALL")
# By signal(7), these fail with EINTR after any stop of their thread, though no handler has run: socket
# calls with a timeout, epoll, System V semaphores, sigtimedwait and io_getevents.
NEVER_RESTARTED = frozenset(
    syscalls(
        *("READ", "WRITE", "READV", "WRITEV", "CONNECT", "ACCEPT", "ACCEPT4"),
        *("SENDTO", "RECVFROM", "SENDMSG", "RECVMSG", "RECVMMSG"),
        *("EPOLL_WAIT", "EPOLL_PWAIT", "EPOLL_PWAIT2"),
        *("SEMOP", "SEMTIMEDOP", "RT_SIGTIMEDWAIT", "IO_GETEVENTS"),
    )
)
