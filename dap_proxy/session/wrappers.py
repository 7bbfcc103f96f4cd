"""A launch whose command is not the interpreter itself, but a script, a sandbox or another wrapper."""

import contextlib
import os
import subprocess
import sys

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.process import namespaces
from dap_proxy.process.live import LiveProcess
from dap_proxy.session import ptrace
from dap_proxy.session.handshake import Greeting, Handshake
from dap_proxy.waiting import Signal

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
# The follower needs `attrs` too, wherever the server has that from.
_START = (
    f"import sys; sys.path[:] = {[*sys.path, _ROOT]!a}; from dap_proxy.session.follower import main; main()"
)
_LONGEST_LINE = 100


@frozen
class Waiting:
    """A Python that `follower.py` has stopped short of its first instruction."""

    pid: int
    word: int

    def release(self) -> None:
        with contextlib.suppress(OSError, UserError):
            LiveProcess(self.pid).write(self.word, bytes(8))

    @property
    def is_contained(self) -> bool:
        return any(namespaces.foreign(self.pid, kind) for kind in ("mnt", "net", "pid"))


async def follow(handshake: Handshake, changed: Signal) -> Waiting | None:
    """Lets the launcher become the wrapper, and makes the process to debug the handshake's greeter.

    An interpreter that the follower cannot recognise, or cannot follow, may still greet by itself.
    """
    launcher, launch = handshake.greeting, handshake.launch
    assert launcher and launch
    command = [sys.executable, "-IS", "-c", _START, str(os.getpid()), str(launcher.tid), *launch.target]
    follower = await anyio.open_process(
        command, stdin=subprocess.DEVNULL, stderr=None, start_new_session=True
    )
    async with follower, anyio.create_task_group() as tasks:
        assert follower.stdout
        output = BufferedByteReceiveStream(follower.stdout)
        if number := int(await output.receive_until(b"\n", _LONGEST_LINE)):
            failure = ptrace.refusal(launcher.tid, OSError(number, os.strerror(number)))
        else:
            handshake.listener.program, handshake.greeting = 0, None
            launcher.go.set()

        async def end_on_greeting() -> None:
            await changed.until(lambda: handshake.greeting)
            with contextlib.suppress(ProcessLookupError):
                follower.terminate()

        tasks.start_soon(end_on_greeting)
        found = b"".join([chunk async for chunk in output])
        tasks.cancel_scope.cancel()
    if number:
        raise failure
    waiting = Waiting(*map(int, found.split())) if found else None
    if waiting and not handshake.greeting:
        # A script may go on after a Python that it has not made an exec into, which then counts as its child.
        pid = launcher.tid if launch.is_script and not waiting.is_contained else waiting.pid
        handshake.listener.program, handshake.greeting = pid, Greeting(pid, True)
    return waiting
