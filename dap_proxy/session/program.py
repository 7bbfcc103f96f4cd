"""A launched program: starting it, and passing on its output."""

import codecs
import contextlib
import os
import select
import subprocess

import anyio
import anyio.abc

from dap_proxy.errors import UserError
from dap_proxy.process import descriptors
from dap_proxy.protocol.stream import Reader, Stream
from dap_proxy.session.editor import Editor
from dap_proxy.waiting import process_gone

# More than a pipe holds.
_MOST_DRAINED_READS = 32
# After this many small writes in a row, each within the time below, the next ones are left to gather.
_BURST, _SMALL_BYTES, _GATHER_SECONDS = 20, 16 << 10, 0.002


def _open_blocking(path: str, flags: int) -> int:
    """Without waiting for a writer."""
    fd = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(fd, True)
    return fd


class Output:
    """One of the program's streams. The program waits when the editor reads more slowly than it writes."""

    def __init__(self, editor: Editor, category: str, terminal: int | None = None) -> None:
        """`terminal` is the descriptor of a file that gets a copy."""
        self._terminal = terminal
        self._copy = None if terminal is None else Stream(terminal, terminal)
        self._editor = editor
        self._category = category
        fd, self.their_end = os.pipe()
        self._reader = Reader(fd)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._is_open = True
        self.tail = ""

    def _pass_on(self, data: bytes) -> None:
        if self._copy:
            self._copy.send(data)
        if text := self._decoder.decode(data, not data):
            self.tail = (self.tail + text)[-1000:]
            self._editor.say(text, category=self._category)

    async def forward(self) -> None:
        async with self._reader:
            try:
                burst, last = 0, 0.0
                async for data in self._reader:
                    is_hasty = len(data) < _SMALL_BYTES and anyio.current_time() < last + _GATHER_SECONDS
                    burst = burst + 1 if is_hasty else 0
                    self._pass_on(data)
                    await self._editor.channel.stream.drained()
                    if self._copy:
                        await self._copy.drained()
                    if burst > _BURST:
                        await anyio.sleep(_GATHER_SECONDS)
                    last = anyio.current_time()
                self._pass_on(b"")
            finally:
                self._is_open = False

    async def forward_and_copy(self) -> None:
        assert self._copy
        with contextlib.closing(self._copy):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._copy.keep_writing)
                try:
                    await self.forward()
                finally:
                    self.close_their_end()

    def close_their_end(self) -> None:
        if self.their_end >= 0:
            os.close(self.their_end)
        self.their_end = -1

    def abandon(self) -> None:
        """Leaves a reader behind, without which a program that runs on would die of its next write."""
        writers = select.poll()
        self.close_their_end()
        if self._is_open:
            self.drain()
            writers.register(self._reader.fd, select.POLLHUP)
        if self._is_open and not writers.poll(0):
            # Opened anew, since `forward` must go on finding its own end non-blocking.
            with open(f"/proc/self/fd/{self._reader.fd}", "rb", opener=_open_blocking) as pipe:
                null = subprocess.DEVNULL
                # The copy's descriptor blocks again once this session has closed its own.
                out = null if self._terminal is None else self._terminal
                subprocess.Popen(["cat"], stdin=pipe, stdout=out, stderr=null, start_new_session=True)

    def drain(self) -> None:
        """Passes on what is written so far, so that it comes before a stop or the exit."""
        with contextlib.suppress(BlockingIOError, anyio.EndOfStream):
            for _ in range(_MOST_DRAINED_READS if self._is_open else 0):
                self._pass_on(self._reader.receive_now())


class Program:
    def __init__(self, editor: Editor) -> None:
        self.pid = 0
        self.outputs: list[Output] = []
        self._editor = editor
        self._process: anyio.abc.Process | None = None

    async def spawn(
        self, command: list[str], cwd: str, environment: dict[str, str], tasks: anyio.abc.TaskGroup
    ) -> None:
        """In a session of its own, so that it cannot take the terminal from an editor that runs in one."""
        out, error = self.outputs = [Output(self._editor, "stdout"), Output(self._editor, "stderr")]
        for output in self.outputs:
            tasks.start_soon(output.forward)
        try:
            with anyio.CancelScope(shield=True), descriptors.given_limit():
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
                output.close_their_end()

    def intercept(self, launcher: int, tasks: anyio.abc.TaskGroup) -> dict[int, str]:
        """Takes the output of a launcher that waits in a terminal, and copies it there.

        Gives the files that the launcher must open, by descriptor.
        """
        files = {}
        for fd, category in ((1, "stdout"), (2, "stderr")):
            # A socket cannot be opened, and then keeps its output.
            with contextlib.suppress(OSError):
                flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
                output = Output(self._editor, category, os.open(f"/proc/{launcher}/fd/{fd}", flags))
                self.outputs.append(output)
                tasks.start_soon(output.forward_and_copy)
                files[fd] = f"/proc/{os.getpid()}/fd/{output.their_end}"
        return files

    def drain(self) -> None:
        for output in self.outputs:
            output.drain()

    def status_of(self, pid: int) -> int | None:
        """Negative for a signal. Known only for a child that has ended."""
        return self._process.returncode if self._process and pid == self.pid else None

    async def wait(self) -> int | None:
        """The exit code, if this process is the parent."""
        if self._process:
            code = await self._process.wait()
            return 128 - code if code < 0 else code
        await process_gone(self.pid)
        return None
