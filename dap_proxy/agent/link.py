"""The agent's end of its socket to the proxy."""

import _socket
import _thread
import contextlib
import ctypes
import errno
import json
import os
import sys
from typing import Any

Json = dict[str, Any]

_PR_SET_PTRACER = 0x59616D61
_F_DUPFD_CLOEXEC = 1030
# Above those that a program is likely to use, or to count on getting.
_LOWEST_FD = 256


class Link:
    def __init__(self, address: str) -> None:
        """Raises OSError if no proxy of this user listens there."""
        self.address = address
        self.lock = _thread.allocate_lock()
        self._received = b""
        self.socket = _socket.socket(_socket.AF_UNIX)
        try:
            self.socket.settimeout(None)
            self.socket.connect("\0" + address)
            peer = self.socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
            pid, uid = (int.from_bytes(peer[at : at + 4], sys.byteorder) for at in (0, 4))
            if uid not in (0, os.geteuid()):
                raise PermissionError(address)
        except OSError:
            self.socket.close()
            raise
        # Under Yama this admits the proxy and its debugger. It fails harmlessly where there is no Yama.
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)
        if (high := libc.fcntl(self.socket.fileno(), _F_DUPFD_CLOEXEC, _LOWEST_FD)) >= 0:
            self.socket.close()
            self.socket = _socket.socket(fileno=high)
            self.socket.settimeout(None)
        self._identity = os.fstat(self.socket.fileno())

    def is_intact(self) -> bool:
        """The program may have closed the descriptor, and have a file of its own under that number now."""
        fd = self.socket.fileno()
        try:
            if fd < 0 or os.path.samestat(os.fstat(fd), self._identity):
                return fd >= 0
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
        self.socket.detach()
        # The listener still sleeps on the socket, until the proxy closes the other end.
        with contextlib.suppress(OSError):
            other = Link(self.address)
            other.send({"event": "hello", "lost": True})
            other.close()
        return False

    def stop_receiving(self) -> None:
        with contextlib.suppress(OSError):
            if self.is_intact():
                self.socket.shutdown(_socket.SHUT_RD)

    def close(self) -> None:
        if self.is_intact():
            self.socket.close()

    @staticmethod
    def encode(message: Json) -> bytes:
        body = json.dumps(message).encode()
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    def send(self, message: Json) -> None:
        self.send_then(self.encode(message), tuple)

    def send_then(self, data: bytes, wait: Any) -> Any:
        """Sends, then calls the built-in `wait`, with no Python frame coming or going in between.

        The proxy reads a thread's frames from memory as soon as the message is there.
        """
        try:
            with self.lock:
                if self.is_intact():
                    self.socket.sendall(data, _socket.MSG_NOSIGNAL)
        except OSError as error:
            # `receive` tells of the proxy's end. An error from a deeper frame is a signal handler's.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
        return wait()

    def send_and_keep_gil(self, message: Json) -> None:
        """Until the proxy's next message, every other thread stays at a point where Python may run."""
        if self._received:
            return self.send({**message, "event": "missed"})
        data, libc = self.encode(message), ctypes.PyDLL(None)
        with self.lock:
            libc.send(self.socket.fileno(), data, len(data), _socket.MSG_NOSIGNAL)
        libc.recv(self.socket.fileno(), ctypes.create_string_buffer(1), 1, _socket.MSG_PEEK)

    def receive(self) -> Json | None:
        while True:
            header, found, rest = self._received.partition(b"\r\n\r\n")
            if found and len(rest) >= (size := int(header.split(b":")[1])):
                self._received = rest[size:]
                message: Json = json.loads(rest[:size])
                return message
            try:
                data = self.socket.recv(1 << 20) if self.is_intact() else b""
            except OSError:
                return None
            if not data:
                return None
            self._received += data


def call(address: str, hello: Json) -> tuple[Link | None, Json]:
    """Greets a session, and follows it to the one that it sends us on to. Gives that one's answer, if any."""
    while True:
        try:
            link = Link(address)
        except OSError:
            return None, {}
        link.send(hello)
        answer = link.receive() or {}
        if "redirect" not in answer:
            return link, answer
        link.close()
        address = answer["redirect"]
