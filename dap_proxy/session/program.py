"""A launched program: starting it, passing on its output, and making sure that it ends."""

import codecs
import contextlib
import glob
import os
import signal
import subprocess
from pathlib import Path

import anyio
import anyio.abc
import anyio.lowlevel

from dap_proxy.errors import UserError
from dap_proxy.protocol.stream import Reader
from dap_proxy.session.editor import Editor
from dap_proxy.waiting import process_gone

# Each line replaces the list of targets. The end of input, even by SIGKILL of the proxy, kills them.
_GUARDIAN = 'while read -r line; do targets=$line; done; [ -z "$targets" ] || kill -s KILL -- $targets'
# More than a pipe holds.
_MOST_DRAINED_READS = 32


class Output:
    """One of the program's streams. The program waits when the editor reads more slowly than it writes."""

    def __init__(self, editor: Editor, category: str) -> None:
        self._editor = editor
        self._category = category
        fd, self.their_end = os.pipe()
        self._reader = Reader(fd)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.tail = ""

    def _pass_on(self, data: bytes) -> None:
        if text := self._decoder.decode(data, not data):
            self.tail = (self.tail + text)[-1000:]
            self._editor.say(text, category=self._category)

    async def forward(self) -> None:
        async with self._reader:
            try:
                async for data in self._reader:
                    self._pass_on(data)
                    await self._editor.channel.stream.drained()
                    await anyio.lowlevel.checkpoint()
                self._pass_on(b"")
            finally:
                self.drain = lambda: None  # type: ignore[method-assign]

    def drain(self) -> None:
        """Passes on what is written so far, so that it comes before a stop or the exit."""
        with contextlib.suppress(BlockingIOError, anyio.EndOfStream):
            for _ in range(_MOST_DRAINED_READS):
                self._pass_on(self._reader.receive_now())


class Program:
    def __init__(self, editor: Editor) -> None:
        self.pid = 0
        self.outputs: list[Output] = []
        self._editor = editor
        self._process: anyio.abc.Process | None = None
        self._guardian: subprocess.Popen[bytes] | None = None

    async def spawn(
        self, command: list[str], cwd: str, environment: dict[str, str], tasks: anyio.abc.TaskGroup
    ) -> None:
        """In a session of its own, so that it cannot take the terminal from an editor that runs in one."""
        out, error = self.outputs = [Output(self._editor, "stdout"), Output(self._editor, "stderr")]
        for output in self.outputs:
            tasks.start_soon(output.forward)
        try:
            with anyio.CancelScope(shield=True):
                self._process = await anyio.open_process(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=out.their_end,
                    stderr=error.their_end,
                    cwd=cwd,
                    env=environment,
                    start_new_session=True,
                )
                self.pid = self._process.pid
        except OSError as problem:
            raise UserError(f"{command[0]} cannot be run: {problem.strerror}.") from problem
        finally:
            for output in self.outputs:
                os.close(output.their_end)

    def guard(self, *others: int) -> None:
        """Has the program and these processes killed if the proxy dies. With no pid, stands down."""
        self._guardian = self._guardian or subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert self._guardian.stdin
        with contextlib.suppress(OSError):
            self._guardian.stdin.write(
                " ".join(f"{pid} -{pid}" for pid in (self.pid, *others) if pid).encode() + b"\n"
            )

    def stand_down(self) -> None:
        if self._guardian:
            self._guardian.kill()
            self._guardian.communicate()
            self._guardian = None

    def drain(self) -> None:
        for output in self.outputs:
            output.drain()

    async def wait(self) -> int | None:
        """The exit code, if this process is the parent."""
        if self._process:
            code = await self._process.wait()
            return 128 - code if code < 0 else code
        await process_gone(self.pid)
        return None


def kill_family(pid: int) -> None:
    """A process, its descendants, and the group that it leads, which holds its orphans too."""
    family = [pid]
    for member in family:
        # A stopped process starts no more children.
        with contextlib.suppress(OSError):
            os.kill(member, signal.SIGSTOP)
        for path in glob.glob(f"/proc/{member}/task/*/children"):
            with contextlib.suppress(OSError):
                family += map(int, Path(path).read_text().split())
    for target in (-pid, *family):
        with contextlib.suppress(OSError):
            os.kill(target, signal.SIGKILL)
