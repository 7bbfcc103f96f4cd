"""Stops the program at the moment that its debugger crashes.

The kernel lets every thread of a program go once its tracer is gone. So the debugger's Python has
`faulthandler` write to a pipe, and that write makes the kernel send the program SIGSTOP. The signal waits
until the dying debugger lets go, and then comes before any instruction.
"""

import contextlib
import fcntl
import os
import signal
import weakref


class CrashAlarm:
    """It is on for as long as the object lives."""

    def __init__(self, pid: int) -> None:
        # Closing the last writer would set it off too, so this one stays open, and is closed last.
        self._reader, writer = os.pipe2(os.O_CLOEXEC)
        weakref.finalize(self, _close, self._reader, writer)
        self.path = f"/proc/{os.getpid()}/fd/{writer}"
        fcntl.fcntl(self._reader, fcntl.F_SETOWN, pid)
        fcntl.fcntl(self._reader, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(self._reader, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)

    def read(self) -> str:
        """What the debugger has written, which is nothing unless it has crashed."""
        with contextlib.suppress(BlockingIOError):
            return os.read(self._reader, 1 << 16).decode(errors="replace")
        return ""


def _close(reader: int, writer: int) -> None:
    # A child that the proxy has just forked may still have the reader.
    fcntl.fcntl(reader, fcntl.F_SETFL, 0)
    os.close(reader)
    os.close(writer)
