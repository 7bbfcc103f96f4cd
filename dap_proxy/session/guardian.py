"""Cleans up after a proxy that is killed outright.

A shell, which costs next to nothing, waits for the proxy's end of a pipe to close. Only then does this run.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from dap_proxy.session import family

# Each line replaces the last: the debugger's pid, then those to kill. They must not run while Python starts.
_WAIT = """while read -r a b; do debugger=$a doomed=$b; done
[ -z "$doomed" ] || kill -s STOP $doomed
exec "$@" ${debugger:-0} $doomed"""
_ROOT = str(Path(__file__).parents[2])
_START = "import sys; sys.path.append(sys.argv[1]); from dap_proxy.session.guardian import main; main()"
_MESSAGE = "dap-proxy was killed, so the debug session has ended.\n"
# A debugger that is killed leaves its breakpoints in the program, so it gets long to detach.
DETACH_SECONDS = 30
_POLL_SECONDS = 0.01


class Guardian:
    def __init__(self, address: str, editor: int, tally: int, journal: int, trap_log: int) -> None:
        """`address` is the session's. For the descriptors, see `Stream.share` and `native.journal`."""
        fds = [editor, tally, journal, trap_log]
        self._shell = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                _WAIT,
                "guardian",
                sys.executable,
                "-IS",
                "-c",
                _START,
                _ROOT,
                address,
                *map(str, fds),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
            pass_fds=[fd for fd in fds if fd >= 0],
        )

    def watch(self, debugger: int, doomed: set[int]) -> None:
        """If there is a program to kill, the debugger is killed too. Else it is given time to detach."""
        pids = [debugger, *({debugger, *doomed} - {0} if doomed else ())]
        assert self._shell.stdin
        with contextlib.suppress(OSError):
            self._shell.stdin.write(" ".join(map(str, pids)).encode() + b"\n")

    def stand_down(self) -> None:
        self._shell.kill()
        self._shell.communicate()


def _tell_editor(editor: int, tally: int) -> None:
    from dap_proxy.protocol.framing import frame

    if seq := int.from_bytes(os.pread(tally, 8, 0), "little"):
        events = [("output", {"category": "important", "output": _MESSAGE}), ("terminated", {})]
        data = b"".join(
            frame({"seq": seq + at, "type": "event", "event": name, "body": body})
            for at, (name, body) in enumerate(events, 1)
        )
        with contextlib.suppress(OSError):
            select.select([], [editor], [], 1)
            os.write(editor, data)
    os.close(editor)


def _see_off(debugger: int, journal_fd: int) -> None:
    """The debugger detaches at the end of its input, which it does not read during a call."""
    from dap_proxy import syscalls
    from dap_proxy.native.journal import Journal

    journal, deadline = Journal(journal_fd), time.monotonic() + DETACH_SECONDS
    with contextlib.suppress(OSError):
        if not syscalls.has_ended(debugger) and (tid := journal.caller()):
            pid = int(Path(f"/proc/{tid}/status").read_bytes().partition(b"\nTgid:")[2].split()[0])
            syscalls.signal_thread(pid, tid, signal.SIGTRAP)
    while not syscalls.has_ended(debugger):
        if time.monotonic() > deadline:
            return family.send([-debugger], signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def main() -> None:
    editor, tally, journal, trap_log, debugger, *doomed = map(int, sys.argv[3:])
    if doomed:
        family.kill(doomed, sys.argv[2])
    else:
        from dap_proxy.native.journal import TrapLog

        TrapLog(trap_log).remove_traps()
    _tell_editor(editor, tally)
    if debugger and not doomed:
        _see_off(debugger, journal)
    if debugger:
        from dap_proxy.native import spawning

        spawning.remove_leftovers(debugger)
