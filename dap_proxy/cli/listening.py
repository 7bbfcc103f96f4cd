"""`dap-proxy run --listen`: the program runs in this terminal, and an editor joins over a loopback port."""

import contextlib
import signal
import socket
import subprocess

import anyio
import anyio.abc
import anyio.to_thread

from dap_proxy.cli.screen import Screen
from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import Channel, Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.editor import Editor
from dap_proxy.session.keys import ALIASES, ATTACH, KEYS, LAUNCH
from dap_proxy.session.relay import OFFERS_PROGRAM
from dap_proxy.session.server import Server
from dap_proxy.waiting import Signal, process_gone, receive_signals

_ADDRESS_KEYS = ("connect", "host", "port")


class Offer:
    """The first editor to attach launches the program. It runs on when that one leaves, for the next."""

    def __init__(self, launch: Json) -> None:
        self._launch = launch
        self._program: subprocess.Popen[bytes] | None = None
        self._servers: set[Server] = set()
        self._changed = Signal()
        self._tasks: anyio.abc.TaskGroup
        self._status: int | None = None
        self.starting = anyio.Lock()

    def start(self, given: Json, is_restart: bool = False) -> tuple[str, Json]:
        """The request and the configuration that an editor's attach stands for."""
        keys = {name: value for name, value in given.items() if name not in _ADDRESS_KEYS}
        if "processId" in keys:
            return ATTACH, keys
        chosen = {name: value for name, value in self._launch.items() if value not in (None, {})}
        is_new = is_restart or self._program is None
        # The command line says what runs, and the editor may say how it is debugged.
        ours, theirs = (
            {name: value for name, value in each.items() if _applies_to_attach(name)}
            for each in (chosen, keys)
        )
        if is_new:
            return LAUNCH, {**chosen, **theirs, "cwd": chosen["cwd"]}
        assert self._program
        return ATTACH, {**ours, **theirs, "processId": self._program.pid}

    def spawn(self, arguments: Json) -> None:
        try:
            # It inherits all that the shell has opened for it.
            program = subprocess.Popen(arguments["args"], cwd=arguments["cwd"], close_fds=False)
        except OSError as error:
            raise UserError(f"The program cannot be started: {error.strerror}.") from error
        self._program = program
        self._tasks.start_soon(self._reap, program)

    async def _reap(self, program: "subprocess.Popen[bytes]") -> None:
        await process_gone(program.pid)
        # A debugger that still traces it has to let go first.
        await anyio.to_thread.run_sync(program.wait)
        self._changed.notify()

    async def serve(self, listener: socket.socket) -> int:
        """Gives the exit status, once the program has ended and the editors have left."""
        async with anyio.create_task_group() as self._tasks:
            await self._tasks.start(self._take_signals)
            self._tasks.start_soon(self._accept, listener)
            port = listener.getsockname()[1]
            Screen(2).say(f"dap-proxy: Waiting for an editor to attach to 127.0.0.1:{port}")
            await self._changed.until(lambda: not self._servers and self._code is not None)
            self._tasks.cancel_scope.cancel()
        return self._code or 0

    @property
    def _code(self) -> int | None:
        code = self._program.returncode if self._program else self._status
        return 128 - code if code and code < 0 else code

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            self._tasks.start_soon(self._talk, await loopback.accept(listener))

    async def _talk(self, stream: Stream) -> None:
        self._servers.add(server := _Joined(stream, self))
        await server.serve()
        self._servers.remove(server)
        self._changed.notify()

    async def _take_signals(self, task_status: anyio.abc.TaskStatus[None]) -> None:
        """The terminal itself sends the program Ctrl-C. For the other signals the debugger leaves first."""
        with receive_signals(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as received:
            task_status.started()
            async for number in received:
                program = self._program if self._code is None else None
                if program and number == signal.SIGINT:
                    continue
                self._status = 128 + number
                for server in self._servers:
                    server.stop(f"dap-proxy got {signal.Signals(number).name}, and ends the debug session.")
                await self._changed.until(lambda: not self._servers)
                with contextlib.suppress(ProcessLookupError):
                    if program:
                        program.send_signal(number)
                self._changed.notify()


def _applies_to_attach(name: str) -> bool:
    key = KEYS.get(ALIASES.get(name, name))
    return key is None or ATTACH in key.requests or key is KEYS["stopOnEntry"]


class _Terminal(Editor):
    """This process is the terminal that the program runs in."""

    offer: Offer

    async def ask(self, command: str, arguments: Json) -> Json:
        if command != "runInTerminal":
            return await super().ask(command, arguments)
        self.offer.spawn(arguments)
        return {}


class _Joined(Server):
    """To its editor, the launch is an attach: the program outlives the session."""

    kills_at_end = False

    def __init__(self, stream: Stream, offer: Offer) -> None:
        super().__init__(stream)
        self._offer = offer
        self._has_launched = False

    def new_editor(self, channel: Channel, tasks: anyio.abc.TaskGroup) -> Editor:
        editor = _Terminal(channel, tasks)
        editor.offer = self._offer
        return editor

    async def dispatch(self, seq: int, command: str, arguments: Arguments) -> Json | None:
        data = arguments.data
        if command == "initialize":
            traits = Arguments({**data, "supportsRunInTerminalRequest": True})
            return {**(await super().dispatch(seq, command, traits) or {}), OFFERS_PROGRAM: True}
        if command == "launch":
            raise UserError('This dap-proxy has its program already. Use "request": "attach".')
        if command == "attach":
            async with contextlib.nullcontext() if "processId" in data else self._offer.starting:
                command, data = self._offer.start(data)
                self._has_launched = command == LAUNCH
                return await super().dispatch(seq, command, Arguments(data))
        if command == "restart" and (newer := arguments.child("arguments").data):
            data = {"arguments": self._offer.start(newer, self._has_launched)[1]}
        if command == "disconnect" and data.get("terminateDebuggee") is None:
            data = {"terminateDebuggee": False}
        return await super().dispatch(seq, command, Arguments(data))
