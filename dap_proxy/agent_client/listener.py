"""The socket where agents call in.

Its name is in Linux's abstract namespace, so no file is left behind, and both ends check the other's user.
"""

import os
import socket
import struct
from collections.abc import Awaitable, Callable

import anyio
import anyio.abc

from dap_proxy.agent_client.connection import Connection
from dap_proxy.errors import UserError
from dap_proxy.protocol.framing import frame
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json


def _peer(connection: socket.socket) -> tuple[int, int]:
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


class Listener:
    def __init__(self) -> None:
        self.address = f"dap-proxy-{os.urandom(12).hex()}"
        self.users = {os.geteuid()}
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind("\0" + self.address)
        self._socket.listen(128)
        self._socket.setblocking(False)

    async def serve(self, welcome: Callable[[Connection], Awaitable[None]]) -> None:
        """A link stays open for as long as `welcome` runs."""
        with self._socket:
            async with anyio.create_task_group() as tasks:
                while True:
                    await anyio.wait_readable(self._socket)
                    connection = self._socket.accept()[0]
                    pid, uid = _peer(connection)
                    if uid in self.users:
                        tasks.start_soon(self._talk, connection.detach(), pid, welcome)
                    else:
                        connection.close()

    @staticmethod
    async def _talk(fd: int, pid: int, welcome: Callable[[Connection], Awaitable[None]]) -> None:
        channel = Channel("debugpy", Stream(fd, fd))
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(channel.stream.keep_writing)
                try:
                    hello = await channel.receive()
                except (BadMessage, BrokenStream):
                    hello = None
                if hello:
                    await welcome(Connection(channel, pid, hello))
                tasks.cancel_scope.cancel()
        finally:
            channel.stream.close()


def send_to_session(address: str, message: Json) -> None:
    """Leaves a message at another session's door."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect("\0" + address)
            if _peer(connection)[1] == os.geteuid():
                connection.sendall(frame(message))
        except OSError as error:
            raise UserError(
                "The parent's debug session has ended, so this child runs on without one."
            ) from error
