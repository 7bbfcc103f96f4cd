"""The connections of an agent to its session. A program that has never stopped has none."""

from __future__ import annotations

from .connection import Connection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .native import Native

_F_DUPFD_CLOEXEC = 1030
# Above the descriptors that a program is likely to use, or to count on getting.
_LOWEST_FD = 256
_RLIMIT_NOFILE, _EMFILE = 7, 24


class Pool:
    """Each thread that talks to the proxy has a connection to itself. One is kept for the next stop."""

    def __init__(self, native: Native) -> None:
        self._native = native
        self._address, self._proxy = "", 0
        self._idle: list[Connection] = []
        self.open: set[Connection] = set()

    def reset(self, address: str, proxy: int) -> None:
        """Also after a fork, which has copied the connections of threads that are gone."""
        self._address, self._proxy = address, proxy
        self._idle.clear()
        while self.open:
            self.open.pop().close()

    def take(self) -> Connection:
        """Raises OSError."""
        while connection := self._take_idle():
            if connection.is_intact():
                return connection
            self.open.discard(connection)
        connection = self._connect()
        self.open.add(connection)
        # Until the proxy has answered, a message could be lost in the program's exit.
        if connection.exchange({"event": "agent"}) is None:
            self.drop(connection)
            raise ConnectionRefusedError
        return connection

    def _take_idle(self) -> Connection | None:
        """In one operation, since threads may come at once."""
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> Connection:
        try:
            connection = Connection(self._address, self._proxy)
        except OSError as error:
            if error.errno != _EMFILE:
                raise
            return self._connect_past_limit()
        high = self._native.call("fcntl", connection.socket.fileno(), _F_DUPFD_CLOEXEC, _LOWEST_FD) % 2**32
        if high < 2**31:
            connection.move_to(high)
        return connection

    def _connect_past_limit(self) -> Connection:
        """A program that has run out of descriptors is just the kind that someone stops in."""
        native, limits = self._native, bytearray(16)
        address, view = native.call("PyByteArray_AsString", id(limits)), memoryview(limits).cast("Q")
        native.call("getrlimit", _RLIMIT_NOFILE, address)
        soft, view[0] = view[0], view[1]
        native.call("setrlimit", _RLIMIT_NOFILE, address)
        try:
            return Connection(self._address, self._proxy)
        finally:
            view[0] = soft
            native.call("setrlimit", _RLIMIT_NOFILE, address)

    def give_back(self, connection: Connection) -> None:
        if self._idle or connection not in self.open:
            self.drop(connection)
        else:
            self._idle.append(connection)

    def drop(self, connection: Connection) -> None:
        self.open.discard(connection)
        connection.close()
