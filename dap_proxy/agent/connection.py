"""The agent's end of a socket to the proxy."""

from __future__ import annotations

import _json  # type: ignore[import-not-found, unused-ignore]
import _socket
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]


class _Decoding:
    """The settings that `json.JSONDecoder` would give the scanner. The `json` package imports too much."""

    strict, parse_float, parse_int, parse_constant = True, float, int, float

    def __getattr__(self, name: str) -> None:
        return None


_scan: Any = _json.make_scanner(_Decoding())  # type: ignore[arg-type]
_settings = (None, repr, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
_encode: Any = _json.make_encoder(*_settings)


def dumps(message: Json) -> bytes:
    return "".join(_encode(message, 0)).encode()


def loads(data: bytes) -> Json:
    message: Json = _scan(data.decode(), 0)[0]
    return message


class Connection:
    def __init__(self, address: str, proxy: int = 0) -> None:
        """Raises OSError unless a process of this user listens there, or the one with that id."""
        self._received = b""
        self.socket = _socket.socket(_socket.AF_UNIX)
        try:
            self.socket.settimeout(None)
            self.socket.connect("\0" + address)
            peer = self.socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
            self.peer, uid = (int.from_bytes(peer[at : at + 4], sys.byteorder) for at in (0, 4))
            if uid not in (0, posix.geteuid()) and (not proxy or self.peer != proxy):
                raise PermissionError(address)
        except OSError:
            self.socket.close()
            raise
        self._identity = self._identify()

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = posix.fstat(self.socket.fileno())
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def move_to(self, fd: int) -> None:
        """Takes a duplicate of its descriptor in place of that."""
        self.socket.close()
        # Without keywords, which crash a second interpreter of the process on early releases of 3.12.
        self.socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fd)
        self.socket.settimeout(None)

    def is_intact(self) -> bool:
        """The program may have closed the descriptor, and have a file of its own under that number now."""
        if self._identify() != self._identity:
            self.socket.detach()
        return self.socket.fileno() >= 0

    def has_hung_up(self) -> bool:
        try:
            return not self.socket.recv(1, _socket.MSG_PEEK | _socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def close(self) -> None:
        if self.is_intact():
            self.socket.close()

    def exchange(self, message: Json | None, wait: bool = True) -> Json | None:
        """Sends a message, if any, and gives the next that comes. None if the proxy is gone.

        The proxy reads a thread's frames from memory as soon as the message is there. So no Python frame
        comes or goes between the two.
        """
        try:
            if message is not None:
                body = dumps(message)
                self.socket.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body), _socket.MSG_NOSIGNAL)
            while wait:
                header, found, rest = self._received.partition(b"\r\n\r\n")
                if found and len(rest) >= (size := int(header.split(b":")[1])):
                    self._received = rest[size:]
                    return loads(rest[:size])
                data = self.socket.recv(1 << 18)
                if not data:
                    return None
                self._received += data
        except OSError:
            return None
        return {}
