"""Keeps a request for the job's stacks, which may go to a whole process group, from ending the program."""

import contextlib
import os
import signal
import subprocess


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class Shield:
    """Without a terminal, the program gets a process group of its own, and signals reach it through here.

    Only the group that gets a terminal's Ctrl-\\ may read from it, so there the program ignores SIGQUIT.
    """

    def __init__(self) -> None:
        self._leader: subprocess.Popen[bytes] | None = None
        self._last_signal = 0

    def __enter__(self) -> None:
        if not _has_terminal():
            # A group's leader may not call `setsid`. This one ends at once, and keeps the group until reaped.
            self._leader = subprocess.Popen(["/bin/sh", "-c", ""], preexec_fn=os.setpgrp)

    def __exit__(self, *_: object) -> None:
        if self._leader:
            self.pass_on(self._last_signal)
            self._leader.wait()

    def prepare(self) -> None:
        """Runs in the program's process, before its `exec`."""
        if self._leader:
            os.setpgid(0, self._leader.pid)
        else:
            signal.signal(signal.SIGQUIT, signal.SIG_IGN)

    def pass_on(self, number: int) -> None:
        """To the program's group. A terminal has sent it there itself."""
        if self._leader:
            with contextlib.suppress(OSError):
                os.killpg(self._leader.pid, number)

    def pass_on_at_end(self, number: int) -> None:
        """The program may need its workers while it shuts down. Those that it leaves get the signal then."""
        self._last_signal = number
