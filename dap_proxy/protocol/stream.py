"""A byte stream over file descriptors, whose writes never wait."""

import asyncio
import os

import anyio
import anyio.lowlevel
from anyio.abc import ByteReceiveStream
from anyio.streams.buffered import BufferedByteReceiveStream

from dap_proxy import syscalls
from dap_proxy.waiting import Signal


class Reader(ByteReceiveStream):
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.is_open = True
        os.set_blocking(fd, False)

    def receive_now(self, max_bytes: int = 1 << 16) -> bytes:
        """Raises BlockingIOError if nothing has arrived."""
        try:
            data = os.read(self.fd, max_bytes)
        except ConnectionError:
            data = b""
        if not data:
            raise anyio.EndOfStream
        return data

    async def receive(self, max_bytes: int = 1 << 16) -> bytes:
        # A peer that writes faster than this reads would else keep every other task from running.
        await anyio.lowlevel.checkpoint()
        while self.is_open:
            try:
                return self.receive_now(max_bytes)
            except BlockingIOError:
                await anyio.wait_readable(self.fd)
        raise anyio.ClosedResourceError

    async def aclose(self) -> None:
        os.close(self.fd)


class Stream:
    """`send` writes at once what fits and queues the rest, so messages keep the order of the calls."""

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._reader = Reader(read_fd)
        self.input = BufferedByteReceiveStream(self._reader)
        self._fds = {read_fd, write_fd}
        self._out: int | None = write_fd
        self._backlog = bytearray()
        self._changed = Signal()
        self._sent = 0
        self._tally: int | None = None
        os.set_blocking(write_fd, False)

    def share(self) -> tuple[int, int]:
        """For a process that may have to go on writing: the output, and a file that counts the messages.

        The count is 0 while one of them is only partly written.
        """
        if self._tally is None:
            self._tally = syscalls.memfd_create("dap-proxy-tally")
            self._fds.add(self._tally)
            self._note(0 if self._backlog else self._sent)
        assert self._out is not None
        return self._out, self._tally

    def _note(self, count: int) -> None:
        if self._tally in self._fds:
            os.pwrite(self._tally, count.to_bytes(8, "little"), 0)

    def send(self, data: bytes) -> None:
        was_waiting = bool(self._backlog)
        self._backlog += data
        self._sent += 1
        if not was_waiting:
            self._write()
            if self._backlog:
                self._changed.notify()

    def _write(self) -> None:
        self._note(self._sent)
        try:
            del self._backlog[: None if self._out is None else os.write(self._out, self._backlog)]
        except BlockingIOError:
            pass
        except OSError:
            # The reading side of this stream tells of the peer's end.
            self._backlog.clear()
        if self._backlog:
            self._note(0)

    async def keep_writing(self) -> None:
        """Runs beside the stream's users, for as long as they do."""
        while self._out is not None:
            if self._backlog:
                await anyio.wait_writable(self._out)
                self._write()
                self._changed.notify()
            else:
                await self._changed.wait()

    async def drained(self) -> None:
        while self._backlog:
            await self._changed.wait()

    def close(self) -> None:
        self._out, self._reader.is_open = None, False
        self._backlog.clear()
        while self._fds:
            fd = self._fds.pop()
            anyio.notify_closing(fd)
            os.set_blocking(fd, True)
            # Only once its waiters have let go. They would else unregister the next user of this number.
            asyncio.get_running_loop().call_soon(os.close, fd)
