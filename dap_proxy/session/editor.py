"""Messages to the editor, in its own terms for paths and lines."""

import contextlib
import itertools
import os
from collections.abc import AsyncIterator

import anyio
import anyio.abc

from dap_proxy.errors import UserError
from dap_proxy.mixed.sources import Location
from dap_proxy.protocol.wire import Channel, Json
from dap_proxy.waiting import Signal

PROGRESS_AFTER_SECONDS = 0.5


class Editor:
    def __init__(self, channel: Channel, tasks: anyio.abc.TaskGroup) -> None:
        self.channel = channel
        # The arguments of `initialize`.
        self.traits: Json = {}
        # Pairs of the editor's folder and ours.
        self.path_mappings: list[tuple[str, str]] = []
        self._tasks = tasks
        self._seq = itertools.count(1)
        self._progress_ids = itertools.count(1)
        self._responses: dict[int, Json | None] = {}
        self._responded = Signal()

    def send(self, message: Json) -> int:
        seq = next(self._seq)
        self.channel.send({"seq": seq, **message})
        return seq

    def event(self, name: str, body: Json | None = None) -> None:
        self.send({"type": "event", "event": name, "body": body or {}})

    def say(self, text: str, location: Location | None = None, category: str = "console") -> None:
        self.event(
            "output", {"category": category, "output": text, **(self.position(location) if location else {})}
        )

    async def ask(self, command: str, arguments: Json) -> Json:
        seq = self.send({"type": "request", "command": command, "arguments": arguments})
        self._responses[seq] = None
        try:
            await self._responded.until(lambda: self._responses[seq])
        finally:
            response = self._responses.pop(seq) or {}
        if not response.get("success"):
            raise UserError(f"The editor refused {command}: {response.get('message', 'it gave no reason')}")
        return response

    def take_response(self, response: Json) -> None:
        seq = response.get("request_seq")
        if isinstance(seq, int) and seq in self._responses:
            self._responses[seq] = response
            self._responded.notify()

    @contextlib.asynccontextmanager
    async def progress(self, title: str) -> AsyncIterator[None]:
        done = anyio.Event()

        async def report() -> None:
            with anyio.move_on_after(PROGRESS_AFTER_SECONDS):
                await done.wait()
            if not done.is_set():
                body = {"progressId": str(next(self._progress_ids))}
                self.event("progressStart", {**body, "title": title})
                await done.wait()
                self.event("progressEnd", body)

        if self.traits.get("supportsProgressReporting"):
            self._tasks.start_soon(report)
        try:
            yield
        finally:
            done.set()

    # Paths and lines

    def our_path(self, path: str) -> str:
        if path.startswith(("file:", "vscode-remote:")):
            from pygls import uris

            path = uris.urlparse(path)[2]
        for theirs, ours in self.path_mappings:
            plain, root = path.replace("\\", "/"), theirs.replace("\\", "/").rstrip("/")
            if plain == root or plain.startswith(root + "/"):
                return os.path.normpath(ours + "/" + plain[len(root) :])
        return os.path.abspath(path)

    def source(self, path: str) -> Json:
        name = os.path.basename(path)
        for theirs, ours in self.path_mappings:
            if path.startswith(ours.rstrip("/") + "/"):
                path = theirs.rstrip("/\\") + path[len(ours.rstrip("/")) :].replace(
                    "/", "\\" if "\\" in theirs else "/"
                )
                break
        if self.traits.get("pathFormat") == "uri":
            from pygls import uris

            path = uris.from_fs_path(path) or path
        return {"name": name, "path": path}

    @property
    def first_line(self) -> int:
        return 0 if self.traits.get("linesStartAt1") is False else 1

    @property
    def first_column(self) -> int:
        return 0 if self.traits.get("columnsStartAt1") is False else 1

    def position(self, location: Location) -> Json:
        return {"source": self.source(location.path), "line": max(location.line - 1, 0) + self.first_line}
