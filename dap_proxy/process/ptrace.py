"""The ptrace system call, and the stops of the threads that this process traces by itself."""

import contextlib
import ctypes
import enum
import errno
import os
import signal
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING

from dap_proxy.arch import cpu
from dap_proxy.arch import ptrace as layout
from dap_proxy.process import procfs
from dap_proxy.process.live import LiveProcess, SyscallState

if TYPE_CHECKING:
    import asyncio

# These wait only for tracees, and so leave the exit status of this process's own children alone.
_TRACEES_ONLY = -0x80000000 | 0x20000000  # __WCLONE | __WNOTHREAD
_SIGINFO_BYTES, _NT_PRSTATUS = 128, 1
_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)


class Request(enum.IntEnum):
    CONTINUE = 7
    SINGLE_STEP = 9
    DETACH = 17
    TO_SYSCALL = 24
    GET_EVENT_MESSAGE = 0x4201
    GET_SIGINFO = 0x4202
    GET_REGISTER_SET = 0x4204
    SET_REGISTER_SET = 0x4205
    SEIZE = 0x4206
    INTERRUPT = 0x4207
    LISTEN = 0x4208
    PEEK_SIGINFO = 0x4209
    GET_SIGNAL_MASK = 0x420A
    SET_SIGNAL_MASK = 0x420B


class Event(enum.IntEnum):
    """The option that asks for one is the bit with its number."""

    FORK = 1
    VFORK = 2
    CLONE = 3
    EXEC = 4
    VFORK_DONE = 5
    EXIT = 6
    STOP = 128


def call(request: Request, tid: int, address: object = 0, data: object = 0) -> int:
    """Raises OSError: ProcessLookupError for a thread that is not halted, or has been killed."""
    if (result := _libc.ptrace(request, tid, address, data)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def fetch(request: Request, tid: int, size: int, address: object = 0) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    call(request, tid, address, buffer)
    return buffer.raw


def _transfer(request: Request, tid: int, data: bytes) -> bytes:
    buffer = ctypes.create_string_buffer(data, len(data))
    call(request, tid, _NT_PRSTATUS, (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(data)))
    return buffer.raw


def registers(tid: int) -> dict[str, int]:
    return layout.unpack(_transfer(Request.GET_REGISTER_SET, tid, bytes(layout.SIZE)))


def set_registers(tid: int, values: dict[str, int]) -> None:
    _transfer(Request.SET_REGISTER_SET, tid, layout.pack({**registers(tid), **values}))


def is_broken_off(values: dict[str, int]) -> bool:
    """Whether the thread with these registers was in a system call that the stop has made fail with EINTR."""
    return layout.last_syscall(values) in cpu.NEVER_RESTARTED and values[cpu.RESULT] == -errno.EINTR % 2**64


def restarting(tid: int, values: dict[str, int], seen: SyscallState | None = None) -> dict[str, int]:
    """The changes by which a thread makes a call again that the stop has broken off, if any."""
    if not is_broken_off(values):
        return {}
    with contextlib.suppress(OSError):
        call = None if layout.REMEMBERS_SYSCALL else LiveProcess(tid).recall(values, seen)
        return layout.restarting(values, call.first_argument if call else None)
    return {}


def signal_details(tid: int, is_queued: bool = False) -> tuple[int, int, int]:
    """`si_signo`, `si_code` and `si_addr` of the signal that it has stopped for, or of its own next one."""
    request = Request.PEEK_SIGINFO if is_queued else Request.GET_SIGINFO
    number, code, address = struct.unpack_from(
        "<i4xi4xQ", fetch(request, tid, _SIGINFO_BYTES, struct.pack("<QIi", 0, 0, 1))
    )
    return number, code, address


def blocked_signals(tid: int) -> int:
    return int.from_bytes(fetch(Request.GET_SIGNAL_MASK, tid, 8, 8), "little")


def newborn(tid: int, event: Event) -> int:
    """The thread or process that a thread has stopped for making. Raises OSError as `call` does."""
    new = int.from_bytes(fetch(Request.GET_EVENT_MESSAGE, tid, 8), "little")
    # A thread that has been killed may be at its last stop by now, whose message is its exit status.
    if signal_details(tid)[1] >> 8 != event:
        raise ProcessLookupError
    return new


# Each gets its thread's wait statuses. A new thread may stop before its maker has named it.
_followers: dict[int, Callable[[int, int], None]] = {}
_early: dict[int, int] = {}
_loop: "asyncio.AbstractEventLoop | None" = None
# Each is called once, at its thread's next stop.
visitors: dict[int, Callable[[], None]] = {}


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG | _TRACEES_ONLY))[0]:
            _deliver(*found)


def _deliver(tid: int, status: int) -> None:
    follower = _followers.get(tid) if os.WIFSTOPPED(status) else _followers.pop(tid, None)
    # A thread that is killed meanwhile reports its end next.
    with contextlib.suppress(ProcessLookupError):
        if visitor := visitors.pop(tid, None):
            visitor()
        if follower:
            follower(tid, status)
        elif status >> 16 == Event.EXIT:
            # Its maker was killed before it could name it, and the process ends only after this thread.
            _early.pop(tid, None)
            call(Request.CONTINUE, tid)
        elif os.WIFSTOPPED(status):
            _early[tid] = status


def follow(tid: int, follower: Callable[[int, int], None]) -> None:
    """For a thread that is traced, or is about to be. This must run on the main thread, as ptrace does."""
    # `dap-proxy stacks` has no event loop, and would spend a fifth of its time on this import.
    import asyncio

    global _loop
    if _loop is not (loop := asyncio.get_running_loop()):
        _loop = loop
        loop.add_signal_handler(signal.SIGCHLD, _reap)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    _followers[tid] = follower
    if tid in _early:
        _deliver(tid, _early.pop(tid))


def unnamed_children(tid: int) -> list[int]:
    """Those that a thread has made just as it was killed. They are traced, and wait for a follower."""
    children = map(int, procfs.read(f"{tid}/task/{tid}/children").split())
    us = [str(os.getpid())]
    return [pid for pid in children if pid not in _followers and procfs.status(pid, "TracerPid") == us]


def unfollow(tid: int) -> None:
    _followers.pop(tid, None)


def loop_of(tid: int) -> "asyncio.AbstractEventLoop | None":
    """The event loop that traces the thread, if any."""
    return _loop if tid in _followers else None
