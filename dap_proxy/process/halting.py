"""Halts one thread for a moment with ptrace, to read its registers. No debugger is involved."""

import ctypes
import threading
import time
from collections.abc import Callable

from dap_proxy.arch import ptrace
from dap_proxy.process import procfs

_POKEUSER, _GETREGS, _DETACH, _GETSIGINFO, _SEIZE, _INTERRUPT = 6, 12, 17, 0x4202, 0x4206, 0x4207
_EVENT_STOP = 128
# The kernel makes a call with this result again, unless a signal handler runs first.
_ERESTARTNOHAND = 514
# A thread halts only once it gets a processor, and not at all while it waits for a disk.
_PATIENCE_SECONDS = 1
_libc = ctypes.CDLL(None)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)

Visit = Callable[[dict[str, int]], None]


def halt(tid: int, visit: Visit) -> bool:
    """Calls `visit` with the registers while the thread stands still. False if it cannot be halted."""
    outcome: list[bool | Exception] = []

    def trace() -> None:
        try:
            outcome.append(_trace(tid, visit))
        except Exception as error:
            outcome.append(error)

    # Only a halted thread can be detached from. Any other is let go when the thread that traces it ends.
    tracer = threading.Thread(target=trace)
    tracer.start()
    tracer.join()
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _trace(tid: int, visit: Visit) -> bool:
    if _libc.ptrace(_SEIZE, tid, 0, 0) or _libc.ptrace(_INTERRUPT, tid, 0, 0):
        return False
    registers = ctypes.create_string_buffer(ptrace.LAYOUT.size)
    start = time.monotonic()
    # Unlike waitpid, asking again and again cannot take away the exit status of a child of this process.
    while _libc.ptrace(_GETREGS, tid, 0, registers):
        waited = time.monotonic() - start
        stat = procfs.stat(tid)
        if waited > _PATIENCE_SECONDS or not stat or stat.state in "ZX":
            return False
        time.sleep(waited / 8)
    details = (ctypes.c_int * 32)()
    _libc.ptrace(_GETSIGINFO, tid, 0, details)
    # A signal may have come first, and must still be delivered.
    signal = 0 if details[2] >> 8 == _EVENT_STOP else details[0]
    try:
        if ptrace.is_broken_off(registers.raw):
            _libc.ptrace(_POKEUSER, tid, ptrace.RESULT_OFFSET, -_ERESTARTNOHAND)
        visit(ptrace.general_registers(registers.raw))
    finally:
        _libc.ptrace(_DETACH, tid, 0, signal)
    return True
