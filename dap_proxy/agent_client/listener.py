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
from dap_proxy.protocol.framing import frame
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


def _send(connection: socket.socket, address: str, message: Json) -> None:
    connection.connect("\0" + address)
    if _peer(connection)[1] != os.geteuid():
        raise PermissionError
    connection.sendall(frame(message))


def send_to_session(address: str, message: Json) -> None:
    """Leaves a message with another session's listener."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            _send(connection, address, message)
        except OSError as error:
            raise UserError(
                "The parent's debug session has ended, so this child runs on without one."
            ) from error


async def ask_session(address: str, message: Json) -> Json | None:
    """Another session's answer. None if it declines, or has ended."""
    connection = socket.socket(socket.AF_UNIX)
    with connection, contextlib.suppress(OSError, BadMessage, BrokenStream):
        _send(connection, address, message)
        fd = connection.detach()
        channel = Channel("session", Stream(fd, fd))
        with contextlib.closing(channel.stream):
            return await channel.receive()
    return None
