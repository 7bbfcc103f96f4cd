"""Reads requests and gives each exactly one reply."""

import gc
from typing import TYPE_CHECKING

import anyio
import anyio.abc
import anyio.lowlevel

from dap_proxy.control.runner import Runner
from dap_proxy.errors import UserError
from dap_proxy.native import spawning
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json, log
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.editor import Editor
from dap_proxy.session.requests import breakpoints, execution, lifecycle, machine, source, stack, variables
from dap_proxy.session.session import Handler, Needs, Session
from dap_proxy.target.run_loop import CancelToken
from dap_proxy.target.target import Target

if TYPE_CHECKING:
    from dap_proxy.native.tracer import Tracer

MOST_PENDING_REQUESTS = 1000
_FLUSH_SECONDS = 1
# An evaluation that Continue or a step follows at once gets this long to finish.
_OVERTAKEN_SECONDS = 0.25
_HANDLERS: dict[str, Handler] = {
    command: handler
    for module in (lifecycle, breakpoints, execution, stack, source, variables, machine)
    for command, handler in module.requests.items()
}


class Server:
    """Serves one editor."""

    # Whether the program ends when the editor has gone. None leaves that to how it was started.
    kills_at_end: bool | None = None

    def __init__(self, stream: Stream) -> None:
        self._channel = Channel("editor", stream)
        self._session: Session
        self._reading = anyio.CancelScope()
        self._farewell = ""
        # The requests that are not answered yet, and those of them that the editor has cancelled.
        self._pending: dict[int, CancelToken] = {}
        self._cancelled: set[int] = set()
        self._pending_count = 0

    @property
    def runner(self) -> Runner:
        """For a client in this process. Raises UserError while there is no program."""
        return self._session.runner

    @property
    def target(self) -> Target:
        return self.runner.target

    def tracer_of(self, pid: int) -> "Target | Tracer | None":
        """If the process is the program, or a child of it that has no session."""
        if self.target.process.pid == pid:
            return self.target
        return self._session.run.children.tracer_of(pid) if self._session.run else None

    def new_editor(self, channel: Channel, tasks: anyio.abc.TaskGroup) -> Editor:
        return Editor(channel, tasks)

    def stop(self, reason: str) -> None:
        self._farewell = reason
        self._reading.cancel()

    async def serve(self) -> None:
        stream = self._channel.stream
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stream.keep_writing)
            self._session = session = Session(self.new_editor(self._channel, tasks), tasks)
            for handler in _HANDLERS.values():
                session.capabilities |= handler.capabilities
            with self._reading:
                await self._read()
            if self._farewell and not (session.run and session.run.ended.is_set()):
                session.editor.say(self._farewell + "\n", category="important")
            if session.run and not session.run.ended.is_set():
                await session.run.end(self.kills_at_end)
            elif self._farewell and not session.run:
                session.editor.event("terminated")
            with anyio.move_on_after(_FLUSH_SECONDS):
                await stream.drained()
            tasks.cancel_scope.cancel()
        stream.close()
        # Under --port, earlier sessions would keep their files open until some later collection.
        gc.collect()

    async def _read(self) -> None:
        editor = self._session.editor
        while True:
            try:
                message = await self._channel.receive()
            except BadMessage as error:
                editor.say(f"{error}\n", category="important")
                continue
            except BrokenStream as error:
                self._farewell = f"{error} The debug session has ended."
                return
            if message is None:
                return
            seq, command = message.get("seq"), message.get("command")
            if message.get("type") == "response":
                editor.take_response(message)
            elif message.get("type") != "request" or type(seq) is not int or not isinstance(command, str):
                editor.say(
                    'A message is no request: it needs "type", a number "seq" and a "command".\n',
                    category="important",
                )
            elif (relay := self._session.relay) and relay.is_open:
                relay.forward(seq, command, message.get("arguments"))
            elif self._pending_count >= MOST_PENDING_REQUESTS and command not in ("disconnect", "terminate"):
                self._session.editor.reply(
                    seq,
                    command,
                    UserError(
                        f"More than {MOST_PENDING_REQUESTS} requests are waiting. Send fewer at a time."
                    ),
                )
            else:
                self._pending[seq] = CancelToken()
                self._pending_count += 1
                self._session.tasks.start_soon(self._answer, seq, command, message.get("arguments"))
            await anyio.lowlevel.checkpoint()

    async def _answer(self, seq: int, command: str, arguments: object) -> None:
        outcome: Json | UserError | None = UserError("The debug session has ended.")
        try:
            outcome = await self.dispatch(seq, command, Arguments(arguments))
        except UserError as error:
            outcome = error
        except Exception as error:
            log.exception("%s has failed", command)
            outcome = UserError(
                f"dap-proxy has failed on {command}: {error!r}. --log FILE records the details."
            )
        finally:
            if command in ("launch", "attach"):
                spawning.drop_unused()
            self._pending.pop(seq, None)
            self._cancelled.discard(seq)
            self._pending_count -= 1
            if command == "attach" and outcome is None and (relay := self._session.relay) and relay.is_open:
                relay.forward(seq, command, arguments)
                self._session.tasks.start_soon(relay.serve)
            else:
                self._session.editor.reply(seq, command, outcome)
            if command == "disconnect" and not isinstance(outcome, UserError):
                self._reading.cancel()

    async def dispatch(self, seq: int, command: str, arguments: Arguments) -> Json | None:
        session = self._session
        if command == "cancel":
            self._cancel(arguments.get("requestId", int, 0))
            return None
        if command not in _HANDLERS:
            raise UserError(f"dap-proxy does not know the request {command[:60]!r}.")
        handler = _HANDLERS[command]
        token = self._pending.get(seq) or CancelToken()
        for earlier in self._pending.values() if handler.is_urgent else ():
            if earlier is not token:
                earlier.cancel(after=_OVERTAKEN_SECONDS)
        if handler.needs is Needs.NOTHING:
            return await handler.respond(session, arguments)
        if session.run:
            await session.run.started.wait()
            if command == "threads" and session.run.config["noDebug"]:
                return {"threads": []}
        async with session.runner.target.loop.lock.held(token):
            # After an exec, this is another runner.
            runner = session.runner
            runner.target.native.check()
            if seq in self._cancelled:
                raise UserError("cancelled")
            if runner.is_leaving:
                raise UserError("The debug session has ended.")
            if handler.needs is Needs.STOP and runner.stop is None:
                raise UserError("notStopped")
            return await handler.respond(session, arguments)

    def _cancel(self, seq: int) -> None:
        if seq in self._pending:
            self._cancelled.add(seq)
            self._pending[seq].cancel()
