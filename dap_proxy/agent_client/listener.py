"""The socket where new processes and agents connect.

Its name is in Linux's abstract namespace, so no file is left behind, and both ends check the other's user.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Awaitable, Callable

import anyio

from dap_proxy.errors import UserError
from dap_proxy.process import namespaces
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json

# Gets a connection, the pid at its other end, and its first message.
Welcome = Callable[[Channel, int, Json], Awaitable[None]]


def _peer(connection: socket.socket) -> tuple[int, int]:
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


class Listener:
    def __init__(self) -> None:
        self.address = f"dap-proxy-{os.urandom(12).hex()}"
        # Who may connect: these users, and the debugged process even if it has changed its user.
        self.users = {os.geteuid()}
        self.program = 0
        # By the name of their network namespace, or None for ours.
        self._sockets: dict[str | None, socket.socket] = {None: self._listen()}
        self._accept_soon: Callable[[socket.socket], object] | None = None

    def _listen(self) -> socket.socket:
        made = socket.socket(socket.AF_UNIX)
        made.bind("\0" + self.address)
        made.listen(socket.SOMAXCONN)
        return made

    def listen_beside(self, tid: int) -> None:
        """An abstract name holds in one network namespace. This takes it in that of a thread too."""
        if (network := namespaces.foreign(tid, "net")) in self._sockets:
            return
        try:
            self._sockets[network] = namespaces.socket_in_network_of(tid, self._listen)
        except OSError as error:
            raise UserError(
                f"The program has a network namespace of its own, which dap-proxy cannot join: "
                f"{error.strerror}. Run dap-proxy as root, or let the two share one network."
            ) from error
        if self._accept_soon:
            self._accept_soon(self._sockets[network])

    async def serve(self, welcome: Welcome) -> None:
        """A connection stays open for as long as `welcome` runs."""

        async def accept(listening: socket.socket) -> None:
            listening.setblocking(False)
            with listening:
                while True:
                    await anyio.wait_readable(listening)
                    try:
                        connection = listening.accept()[0]
                    except BlockingIOError:
                        # It has been closed.
                        await anyio.sleep_forever()
                    pid, uid = _peer(connection)
                    if uid in self.users or (pid and pid == self.program):
                        tasks.start_soon(self._talk, connection.detach(), pid, welcome)
                    else:
                        connection.close()

        async with anyio.create_task_group() as tasks:
            self._accept_soon = lambda listening: tasks.start_soon(accept, listening)
            for each in self._sockets.values():
                self._accept_soon(each)

    def close(self) -> None:
        """A process that comes now is refused, and turns to the session of an ancestor."""
        for each in self._sockets.values():
            each.shutdown(socket.SHUT_RDWR)

    @staticmethod
    async def _talk(fd: int, pid: int, welcome: Welcome) -> None:
        channel = Channel("debugpy", Stream(fd, fd))
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(channel.stream.keep_writing)
                with contextlib.suppress(BadMessage, BrokenStream, UserError):
                    if first := await channel.receive():
                        await welcome(channel, pid, first)
                tasks.cancel_scope.cancel()
        finally:
            channel.stream.close()


class Call:
    """A connection to another session's listener. Raises OSError if there is none."""

    def __init__(self, address: str) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect("\0" + address)
            if _peer(connection)[1] != os.geteuid():
                raise PermissionError
            fd = connection.detach()
        self._channel = Channel("session", Stream(fd, fd))

    async def ask(self, message: Json) -> Json | None:
        """None if the session declines, or has ended."""
        with contextlib.suppress(BadMessage, BrokenStream):
            self._channel.send(message)
            return await self._channel.receive()
        return None

    def tell(self, message: Json) -> None:
        self._channel.send(message)

    def close(self) -> None:
        self._channel.stream.close()


async def ask_session(address: str, message: Json) -> Json | None:
    with contextlib.suppress(OSError), contextlib.closing(Call(address)) as call:
        return await call.ask(message)
    return None
