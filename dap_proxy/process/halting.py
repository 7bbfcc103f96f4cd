"""Halts one thread for a moment with ptrace, to read its registers. No debugger is involved."""

import contextlib
import threading
import time
from collections.abc import Callable

from dap_proxy.arch import ptrace as layout
from dap_proxy.process import procfs, ptrace
from dap_proxy.process.live import SyscallState
from dap_proxy.process.ptrace import Event, Request

# A thread halts only once it gets a processor, and not at all while it waits for a disk.
_PATIENCE_SECONDS = 1

Visit = Callable[[dict[str, int]], None]


def halt(tid: int, visit: Visit) -> bool:
    """Calls `visit` with the registers while the thread stands still. False if it cannot be halted."""
    outcome: list[bool | Exception] = []
    is_done = threading.Event()

    def attempt(work: Callable[[int, Visit], bool]) -> None:
        try:
            outcome.append(work(tid, visit))
        except Exception as error:
            outcome.append(False if isinstance(error, ProcessLookupError | PermissionError) else error)
        is_done.set()

    def on_loop() -> None:
        """A child that the proxy traces by itself stops for the event loop alone."""
        ptrace.visitors[tid] = lambda: attempt(_visit)
        with contextlib.suppress(ProcessLookupError):
            ptrace.registers(tid)
            return ptrace.visitors.pop(tid)()
        with contextlib.suppress(ProcessLookupError):
            ptrace.call(Request.INTERRUPT, tid)

    if loop := ptrace.loop_of(tid):
        loop.call_soon_threadsafe(on_loop)
        if not is_done.wait(_PATIENCE_SECONDS):
            ptrace.visitors.pop(tid, None)
            return False
    else:
        # Only a halted thread can be detached from. Any other is let go when the thread that traces it ends.
        tracer = threading.Thread(target=attempt, args=[_trace])
        tracer.start()
        tracer.join()
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _visit(tid: int, visit: Visit) -> bool:
    visit(layout.general_registers(ptrace.registers(tid)))
    return True


def _await_halt(tid: int) -> dict[str, int]:
    """Unlike waitpid, asking again and again cannot take away the exit status of a child of this process."""
    start = time.monotonic()
    while True:
        try:
            return ptrace.registers(tid)
        except ProcessLookupError:
            waited, stat = time.monotonic() - start, procfs.stat(tid)
            if waited > _PATIENCE_SECONDS or not stat or stat.state in "ZX":
                raise
            time.sleep(waited / 8)


def _trace(tid: int, visit: Visit) -> bool:
    ptrace.call(Request.SEIZE, tid)
    asleep = None if layout.REMEMBERS_SYSCALL else SyscallState.parse(procfs.read(f"{tid}/syscall"))
    ptrace.call(Request.INTERRUPT, tid)
    registers = _await_halt(tid)
    number, code, _ = ptrace.signal_details(tid)
    try:
        if changes := ptrace.restarting(tid, registers, asleep):
            ptrace.set_registers(tid, changes)
            registers |= changes
        visit(layout.general_registers(registers))
    finally:
        # A signal may have come first, and must still be delivered.
        ptrace.call(Request.DETACH, tid, 0, 0 if code >> 8 == Event.STOP else number)
    return True
