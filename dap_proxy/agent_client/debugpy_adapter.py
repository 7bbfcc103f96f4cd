"""A program that runs under `debugpy --listen`. Its adapter tells us the pid, and lets it go on."""

import ipaddress
import itertools
import socket

import anyio
import anyio.abc

from dap_proxy.errors import UserError
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json
from dap_proxy.waiting import Signal

_ANSWER_SECONDS = 10


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


class ListeningDebugpy:
    def __init__(self, host: str, port: int) -> None:
        if not _is_local(host):
            raise UserError(
                f'"connect" names {host}, but a native debugger must run on the program\'s machine. '
                "Run dap-proxy there, for example over ssh, and connect to localhost."
            )
        try:
            fd = socket.create_connection((host, port), _ANSWER_SECONDS).detach()
        except OSError as error:
            raise UserError(
                f"Nothing answers on port {port}. Start the program with: python -m debugpy --listen {port}"
            ) from error
        self._port = port
        self._channel = Channel("debugpy adapter", Stream(fd, fd))
        self._seq = itertools.count(1)
        self._responses: dict[str, Json] = {}
        self._is_closed = False
        self._changed = Signal()

    async def _read(self) -> None:
        try:
            while message := await self._channel.receive():
                self._responses[str(message.get("command") or message.get("event"))] = message
                self._changed.notify()
        except (BadMessage, BrokenStream):
            pass
        finally:
            self._is_closed = True
            self._channel.stream.close()
            self._changed.notify()

    def _send(self, command: str, arguments: Json) -> None:
        self._channel.send(
            {"seq": next(self._seq), "type": "request", "command": command, "arguments": arguments}
        )

    async def _await(self, name: str) -> Json:
        with anyio.move_on_after(_ANSWER_SECONDS):
            await self._changed.until(lambda: name in self._responses or self._is_closed)
        if name not in self._responses:
            raise UserError(f"What listens on port {self._port} is not a debugpy that is free for a client.")
        body: Json = self._responses[name].get("body", {})
        return body

    async def find_pid(self, tasks: anyio.abc.TaskGroup) -> int:
        tasks.start_soon(self._read)
        self._send("initialize", {"adapterID": "python-cpp"})
        await self._await("initialize")
        self._send("attach", {"subProcess": False})
        await self._await("initialized")
        self._send("pydevdSystemInfo", {})
        return int((await self._await("pydevdSystemInfo"))["process"]["pid"])

    def let_go(self) -> None:
        """Ends the program's `wait_for_client`."""
        self._send("configurationDone", {})
