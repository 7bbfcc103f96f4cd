"""An attach with `connect` that finds `dap-proxy run --listen`. That one debugs, and this one only relays."""

import contextlib

import anyio
import anyio.abc

from dap_proxy.agent_client import debugpy_adapter
from dap_proxy.agent_client.debugpy_adapter import Debugpy
from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json
from dap_proxy.session.config import Config
from dap_proxy.session.editor import Editor

# The capability by which `dap-proxy run --listen` is told from a debugpy.
OFFERS_PROGRAM = "offersProgram"
_LOST = "The connection to dap-proxy run --listen has ended."


class Relay:
    def __init__(self, editor: Editor, channel: Channel, address: Json) -> None:
        self.is_open = True
        self._editor = editor
        self._channel = channel
        self._address = address
        # The command of each request of the editor's that has no reply yet.
        self._waiting: dict[int, str] = {}
        self._has_terminated = False

    def forward(self, seq: int, command: str, arguments: object) -> None:
        self._waiting[seq] = command
        self._channel.send({"seq": seq, "type": "request", "command": command, "arguments": arguments})

    async def serve(self) -> None:
        with contextlib.closing(self._channel.stream):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._channel.stream.keep_writing)
                with contextlib.suppress(BadMessage, BrokenStream):
                    while message := await self._channel.receive():
                        self._pass_back(message, tasks)
                        await self._editor.channel.stream.drained()
                tasks.cancel_scope.cancel()
        self.is_open = False
        for seq, command in self._waiting.items():
            self._editor.reply(seq, command, UserError(_LOST))
        if not self._has_terminated:
            self._editor.say(_LOST + "\n", category="important")
            self._editor.event("terminated")

    def _pass_back(self, message: Json, tasks: anyio.abc.TaskGroup) -> None:
        seq = message.pop("seq")
        if message["type"] == "request":
            tasks.start_soon(self._start_child, seq, message["arguments"])
            return
        self._waiting.pop(message.get("request_seq", 0), None)
        self._has_terminated |= message.get("event") == "terminated" or message.get("command") == "disconnect"
        self._editor.send(message)

    async def _start_child(self, seq: int, arguments: Json) -> None:
        """A child's session has to go the same way."""
        arguments["configuration"]["connect"] = self._address
        response = {"type": "response", "request_seq": seq, "command": "startDebugging", "success": True}
        try:
            await self._editor.ask("startDebugging", arguments)
        except UserError:
            response["success"] = False
        self._channel.send({"seq": 0, **response})


async def connect(config: Config, editor: Editor) -> Relay | Debugpy:
    """debugpy takes the first connection for its client, so the one that tells the two apart is kept."""
    host, port = config.address("connect")
    with debugpy_adapter.connect(port, host) as connection:
        peer = Debugpy(loopback.stream_of(connection.dup()), port)
        if not (await peer.initialize(editor.traits)).get(OFFERS_PROGRAM):
            return peer
        if not loopback.is_ours(connection):
            peer.channel.stream.close()
            raise UserError(f"Port {port} belongs to another user. Run dap-proxy run --listen as yourself.")
    return Relay(editor, peer.channel, config["connect"])
