"""A program that has called `debugpy.listen` or `debugpy.connect`. Its debugpy names it and lets it go on."""

import itertools
import socket

import anyio
import anyio.abc

from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json

_ANSWER_SECONDS = 10


def connect(port: int, host: str) -> socket.socket:
    try:
        return socket.create_connection((host, port), _ANSWER_SECONDS)
    except OSError as error:
        raise UserError(
            f"Nothing answers on port {port}. Start the program with: dap-proxy run --listen {port}, "
            f"or with: python -m debugpy --listen {port}"
        ) from error


class Debugpy:
    def __init__(self, stream: Stream, port: int) -> None:
        self.channel = Channel("debugpy adapter", stream)
        self._port = port
        self._seq = itertools.count(1)

    def _send(self, command: str, arguments: Json) -> None:
        self.channel.send(
            {"seq": next(self._seq), "type": "request", "command": command, "arguments": arguments}
        )

    async def _until(self, name: str | None) -> Json | None:
        """The body of that reply or event. None once the connection has ended."""
        try:
            while message := await self.channel.receive():
                if name and name in (message.get("command"), message.get("event")):
                    return dict(message.get("body") or {})
        except (BadMessage, BrokenStream):
            pass
        return None

    async def _ask(self, command: str, arguments: Json, answer: str = "") -> Json:
        body = None
        try:
            self._send(command, arguments)
            with anyio.move_on_after(_ANSWER_SECONDS):
                body = await self._until(answer or command)
        finally:
            if body is None:
                self.channel.stream.close()
        if body is None:
            raise UserError(f"What is on port {self._port} is not a debugpy that is free for a client.")
        return body

    async def initialize(self, traits: Json) -> Json:
        """Gives the peer's capabilities."""
        return await self._ask("initialize", {"adapterID": "python-cpp", **traits})

    async def find_pid(self, tasks: anyio.abc.TaskGroup) -> int:
        """After `initialize`. The connection then stays open for as long as the tasks run."""
        await self._ask("attach", {"subProcess": False}, "initialized")
        pid = int((await self._ask("pydevdSystemInfo", {}))["process"]["pid"])
        tasks.start_soon(self._ignore_the_rest)
        return pid

    async def _ignore_the_rest(self) -> None:
        try:
            await self._until(None)
        finally:
            self.channel.stream.close()

    def let_go(self) -> None:
        """Ends the program's wait for a client."""
        self._send("configurationDone", {})


async def accept(listener: socket.socket) -> Debugpy:
    peer = Debugpy(await loopback.accept(listener), listener.getsockname()[1])
    await peer.initialize({})
    return peer
