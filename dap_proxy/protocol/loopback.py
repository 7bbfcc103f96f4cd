"""TCP on the loopback interface, for this user's processes only."""

import ipaddress
import os
import socket
import struct
from pathlib import Path

import anyio

from dap_proxy.errors import UserError
from dap_proxy.protocol.stream import Stream

_ESTABLISHED = "01"


def is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


def _as_listed(end: tuple[str, int]) -> str:
    """The kernel's table has an address as 32-bit words in the machine's byte order."""
    words = struct.iter_unpack("I", ipaddress.ip_address(end[0]).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{end[1]:04X}"


def is_ours(connection: socket.socket) -> bool:
    """TCP has no peer credentials, but the kernel's table names the owner of the other end."""
    theirs, ours = map(_as_listed, (connection.getpeername(), connection.getsockname()))
    rows = (
        line.split()
        for name in ("tcp", "tcp6")
        if (table := Path("/proc/net", name)).exists()
        for line in table.read_text().splitlines()
    )
    return any(
        row[1].endswith(theirs) and row[2].endswith(ours) and int(row[7]) == os.geteuid()
        for row in rows
        if row[3] == _ESTABLISHED
    )


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Port {port} cannot be used ({error}). Choose another.") from error


def stream_of(connection: socket.socket) -> Stream:
    """It takes over the descriptor."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    fd = connection.detach()
    return Stream(fd, fd)


async def accept(listener: socket.socket) -> Stream:
    """The next connection of this user's. Those of others are closed."""
    while True:
        await anyio.wait_readable(listener)
        with listener.accept()[0] as connection:
            try:
                if is_ours(connection):
                    return stream_of(connection)
            except OSError:
                continue
