"""Passes Jupyter's messages between the front ends and ipykernel, and speaks for a kernel that cannot."""

import functools
import importlib
import json
import math
import uuid
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio
import anyio.abc
from attrs import define, frozen

from dap_proxy.cli.kernel.sockets import Inner, Link, Outer
from dap_proxy.cli.screen import Screen, Style
from dap_proxy.protocol.wire import Json
from dap_proxy.waiting import Signal

if TYPE_CHECKING:
    from jupyter_client.session import Session

_DELIMITER = b"<IDS|MSG>"
# The places of a message's parts after the delimiter.
_HEADER, _PARENT, _CONTENT = 2, 3, 5
# How long a message that the kernel has sent may take to arrive here.
_TRANSIT_SECONDS = 0.05


@frozen
class Request:
    """A front end's message, whose signature is good."""

    socket: Link
    identities: list[bytes]
    header: Json
    content: Json

    @property
    def kind(self) -> str:
        return str(self.header["msg_type"])


@define(eq=False)
class Execution:
    request: Request
    count: int | None = None
    is_answered: bool = False
    is_idle: bool = False

    @property
    def code(self) -> str:
        return str(self.request.content.get("code", ""))


class Relay:
    def __init__(self, outer: Outer, inner: Inner, connection: Json) -> None:
        self.outer, self.inner = outer, inner
        self._connection = connection
        # The id of our own requests' session.
        self._mark = uuid.uuid4().hex.encode()
        self.kernel_info: Json = {}
        # The executions that have not ended, oldest first, by the ids of their requests.
        self.executions: dict[str, Execution] = {}
        self.last_execution: Request | None = None
        # This sees each request first, and gives True if ipykernel is not to get it.
        self.take: Callable[[Request], Awaitable[bool]]
        self.on_input: Callable[[Execution], None] = lambda execution: None
        self.on_idle: Callable[[Execution], None] = lambda execution: None
        # The replies to our own requests. None stands for one that is still awaited.
        self._replies: dict[str, Json | None] = {}
        self._changed = Signal()
        self._has_iopub = self._welcomes = False
        self._last_count = 0

    @functools.cached_property
    def _session(self) -> "Session":
        from jupyter_client.session import Session

        key, scheme = self._connection["key"].encode(), self._connection["signature_scheme"]
        return Session(key=key, signature_scheme=scheme, session=self._mark.decode())

    @property
    def running(self) -> Execution | None:
        return next((each for each in self.executions.values() if not each.is_answered), None)

    # Speaking to the front ends

    def _send(self, socket: Link, to: list[bytes], kind: str, content: Json, parent: Json) -> None:
        message = self._session.msg(kind, parent=parent)
        # A file's name or a value may hold bytes that are no UTF-8.
        message["content"] = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        socket.send(self._session.serialize(message, to))

    def publish(self, kind: str, content: Json, request: Request | None = None) -> None:
        self._send(self.outer.iopub, [kind.encode()], kind, content, request.header if request else {})

    def status(self, state: str, request: Request) -> None:
        self.publish("status", {"execution_state": state}, request)

    def reply(self, request: Request, content: Json) -> None:
        kind = request.kind.removesuffix("_request") + "_reply"
        self._send(request.socket, request.identities, kind, content, request.header)

    def answer(self, request: Request, content: Json) -> None:
        """A front end takes a request for done once it has both the reply and the idle status."""
        self.status("busy", request)
        self.reply(request, content)
        self.status("idle", request)

    def number_up_to(self, last: Execution) -> None:
        """Works out the execution counts that a halted kernel has not yet announced."""
        for execution in self.executions.values():
            content = execution.request.content
            if execution.count is None and content.get("store_history", True) and not content.get("silent"):
                self._number(execution, self._last_count + 1)
            if execution is last:
                break

    def _number(self, execution: Execution, count: int) -> None:
        execution.count = count
        if execution.request.content.get("store_history", True):
            self._last_count = count
            self.on_input(execution)

    def conclude(self, execution: Execution, content: Json) -> None:
        """Sends what a dead kernel still owes for a cell."""
        if not execution.is_answered:
            self.reply(execution.request, {**content, "execution_count": execution.count})
        if not execution.is_idle:
            self.status("idle", execution.request)

    # Speaking to ipykernel

    async def ask(self, socket: Link, kind: str, content: Json) -> Json:
        """The front ends see nothing of this."""
        message = self._session.msg(kind, content)
        self._replies[key := message["msg_id"]] = None
        try:
            socket.send(self._session.serialize(message))
            await self._changed.until(lambda: self._replies[key] is not None)
            return self._replies[key] or {}
        finally:
            del self._replies[key]

    async def execute(self, code: str) -> Json:
        """Leaves no trace in the history. A cell that fails takes the requests behind it along."""
        content = {"code": code, "silent": True, "store_history": False, "stop_on_error": False}
        while (reply := await self.ask(self.inner.shell, "execute_request", content))["status"] == "aborted":
            await anyio.sleep(_TRANSIT_SECONDS)
        return reply

    async def greet(self) -> None:
        """Returns once the kernel answers, and none of its output can be missed."""
        while not self._has_iopub or not self.kernel_info:
            self.kernel_info = await self.ask(self.inner.shell, "kernel_info_request", {})
            with anyio.move_on_after(_TRANSIT_SECONDS):
                await self._changed.until(lambda: self._has_iopub)

    async def settle(self) -> None:
        """Waits for what the kernel had sent when it stopped or died."""
        seen = math.nan
        while seen != self._changed.count:
            seen = self._changed.count
            await anyio.sleep(_TRANSIT_SECONDS)

    # From ipykernel

    def listen_inside(self, tasks: anyio.abc.TaskGroup) -> None:
        # It takes a tenth of a second, which is best spent while the debugger starts.
        tasks.start_soon(anyio.to_thread.run_sync, lambda: importlib.import_module("jupyter_client.session"))
        for name in ("shell", "control", "stdin", "iopub"):
            tasks.start_soon(self._pass_out, getattr(self.inner, name), getattr(self.outer, name))

    async def _pass_out(self, source: Link, sink: Link) -> None:
        is_iopub = source is self.inner.iopub
        while True:
            frames = await source.receive()
            parts = frames[frames.index(_DELIMITER) :] if _DELIMITER in frames[:-_CONTENT] else None
            is_ours = parts and (self._mark in parts[_PARENT] or b'"iopub_welcome"' in parts[_HEADER])
            if not is_ours:
                sink.send(frames)
            if parts and is_iopub:
                self._note_output(parts)
            elif parts and source is not self.inner.stdin:
                self._note_reply(parts)
            self._changed.notify()

    def _note_reply(self, parts: list[bytes]) -> None:
        key = json.loads(parts[_PARENT]).get("msg_id")
        if key in self._replies:
            self._replies[key] = json.loads(bytes(parts[_CONTENT]))
        elif execution := self.executions.get(key):
            execution.is_answered = True
            if execution.is_idle:
                del self.executions[key]

    def _note_output(self, parts: list[bytes]) -> None:
        self._has_iopub, header = True, parts[_HEADER]
        self._welcomes |= b'"iopub_welcome"' in header
        is_input = b'"execute_input"' in header
        if not is_input and not (b'"status"' in header and b'"idle"' in bytes(parts[_CONTENT])):
            return
        if (execution := self.executions.get(key := json.loads(parts[_PARENT]).get("msg_id"))) is None:
            return
        if is_input:
            self._number(execution, json.loads(bytes(parts[_CONTENT]))["execution_count"])
        else:
            execution.is_idle = True
            if execution.is_answered:
                del self.executions[key]
            self.on_idle(execution)

    # From the front ends

    def listen_outside(self, tasks: anyio.abc.TaskGroup) -> None:
        for name in ("shell", "control", "stdin"):
            tasks.start_soon(self._pass_in, getattr(self.outer, name), getattr(self.inner, name))
        tasks.start_soon(self._welcome)

    def _check(self, socket: Link, frames: list[bytes]) -> Request | None:
        try:
            identities, parts = self._session.feed_identities([*map(bytes, frames)])
            message = self._session.deserialize(parts)
            if not all(
                map(isinstance, map(message.get, ("content", "msg_id", "msg_type")), (dict, str, str))
            ):
                raise TypeError("Its content is no object, or its id or its type is no string")
        except Exception as error:
            # jupyter_client raises whatever a malformed message runs into.
            Screen(2).say(f"dap-proxy: A message to the kernel is ignored: {error!r:.200}", Style.WARNING)
            return None
        return Request(socket, identities, message["header"], message["content"])

    async def _pass_in(self, source: Link, sink: Link) -> None:
        while True:
            frames = await source.receive()
            request = self._check(source, frames)
            if request and not await self.take(request):
                sink.send(frames)
                if request.kind == "execute_request" and "code" in request.content:
                    self.executions[request.header["msg_id"]] = Execution(request)
                    self.last_execution = request

    async def _welcome(self) -> None:
        """ipykernel greets each subscriber from version 7 on, and front ends may wait for that."""
        while True:
            event = (await self.outer.iopub.receive())[0]
            if self._welcomes and event[:1] == b"\x01":
                content = {"subscription": event[1:].decode(errors="replace")}
                self._send(self.outer.iopub, [event[1:]], "iopub_welcome", content, {})
