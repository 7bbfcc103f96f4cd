"""The editor's side of a session, for commands that have no editor. The server runs in this process."""

import contextlib
import itertools
import logging
import math
import socket
from collections.abc import AsyncIterator
from typing import Any, Protocol

import anyio

from dap_proxy.errors import UserError
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import Channel, Json, log
from dap_proxy.session.server import Server
from dap_proxy.waiting import Signal

_PEER = "server"


def _is_news(record: logging.LogRecord) -> bool:
    """The server logs this conversation already."""
    return not (isinstance(record.args, tuple) and record.args[:1] == (_PEER,))


class Requester(Protocol):
    """A client, or something that stands before one and edits its answers."""

    async def request(self, command: str, **arguments: Any) -> Json: ...


class Client:
    def __init__(self, channel: Channel, server: Server) -> None:
        self.server = server
        self.capabilities: Json = {}
        self._channel = channel
        self._seq = itertools.count(1)
        self._responses: dict[int, Json] = {}
        self._changed = Signal()
        self._is_initialized = self._is_closed = False
        # Events and the server's own requests, in order.
        self._arrivals, self.messages = anyio.create_memory_object_stream[Json](math.inf)

    async def read(self) -> None:
        with self._arrivals:
            while message := await self._channel.receive():
                if message["type"] == "response":
                    self._responses[message["request_seq"]] = message
                else:
                    self._is_initialized |= message.get("event") == "initialized"
                    self._arrivals.send_nowait(message)
                self._changed.notify()
        self._is_closed = True
        self._changed.notify()

    def _send(self, message: Json) -> int:
        seq = next(self._seq)
        self._channel.send({"seq": seq, **message})
        return seq

    def post(self, command: str, **arguments: Any) -> int:
        return self._send({"type": "request", "command": command, "arguments": arguments})

    async def result(self, seq: int) -> Json:
        await self._changed.until(lambda: seq in self._responses or self._is_closed)
        response = self._responses.pop(seq, {"message": "The debug session has ended."})
        if not response.get("success"):
            raise UserError(response["message"])
        return dict(response.get("body", {}))

    async def request(self, command: str, **arguments: Any) -> Json:
        return await self.result(self.post(command, **arguments))

    def answer(self, request: Json, body: Json | None = None, refusal: str = "") -> None:
        response = {"type": "response", "request_seq": request["seq"], "command": request["command"]}
        self._send({**response, "success": not refusal, "message": refusal, "body": body or {}})

    async def start(self, configuration: Json, **traits: bool) -> int:
        """Sends the launch or attach, and gives its number once the server is ready for breakpoints."""
        self.capabilities = await self.request(
            "initialize", clientID="dap-proxy", adapterID="python-cpp", **traits
        )
        seq = self.post(configuration["request"], **configuration)
        await self._changed.until(lambda: self._is_initialized or seq in self._responses or self._is_closed)
        if not self._is_initialized:
            await self.result(seq)
        return seq


@contextlib.asynccontextmanager
async def connect() -> AsyncIterator[Client]:
    """On leaving, a launched program is killed and an attached one runs on."""
    log.addFilter(_is_news)
    ours, theirs = (Stream(fd, fd) for fd in (end.detach() for end in socket.socketpair()))
    server, served = Server(theirs), anyio.Event()
    client = Client(Channel(_PEER, ours), server)

    async def serve() -> None:
        with anyio.CancelScope(shield=True):
            await server.serve()
        served.set()

    try:
        async with anyio.create_task_group() as tasks:
            for task in (serve, ours.keep_writing, client.read):
                tasks.start_soon(task)
            try:
                yield client
            finally:
                server.stop("")
                await served.wait()
                tasks.cancel_scope.cancel()
    finally:
        client.messages.close()
        ours.close()
