"""Messages to the editor, in its own terms for paths and lines."""

import contextlib
import itertools
import os
import re
from collections.abc import AsyncIterator
from pathlib import PurePath, PurePosixPath, PureWindowsPath

import anyio
import anyio.abc

from dap_proxy.errors import Moot, UserError
from dap_proxy.protocol.wire import Channel, Json
from dap_proxy.symbols.sources import Location
from dap_proxy.waiting import Signal

PROGRESS_AFTER_SECONDS = 0.5


def _pure(path: str) -> PurePath:
    return PureWindowsPath(path) if re.match(r"[A-Za-z]:[\\/]|\\\\", path) else PurePosixPath(path)


def _below(root: str, path: str) -> tuple[str, ...] | None:
    """The components of `path` after `root`. Under a Windows root, case and slashes do not count."""
    folder = _pure(root)
    file = type(folder)(path)
    return file.relative_to(folder).parts if file.is_relative_to(folder) else None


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

    def reply(self, seq: int, command: str, outcome: Json | UserError | None) -> None:
        response: Json = {"type": "response", "request_seq": seq, "command": command}
        if isinstance(outcome, UserError):
            # `format` would take braces for variables.
            shown = {
                "id": 1,
                "format": "{_text}",
                "variables": {"_text": str(outcome)},
                "showUser": command in ("launch", "attach", "restart") and not isinstance(outcome, Moot),
            }
            response.update(success=False, message=str(outcome), body={"error": shown})
        else:
            # Helix cannot parse an empty body where the protocol has none.
            response.update(success=True, **({} if outcome is None else {"body": outcome}))
        self.send(response)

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

            path = re.sub(r"^/(?=[A-Za-z]:/)", "", uris.urlparse(path)[2])
        for theirs, ours in sorted(self.path_mappings, key=lambda pair: -len(pair[0])):
            if (rest := _below(theirs, path)) is not None:
                return os.path.normpath(os.path.join(ours, *rest))
        return os.path.abspath(path)

    def _their_path(self, path: str) -> str:
        # Compilers and Python often record a path with its links resolved.
        pairs = [
            (theirs, root) for theirs, ours in self.path_mappings for root in (ours, os.path.realpath(ours))
        ]
        for theirs, ours in sorted(pairs, key=lambda pair: -len(pair[1])):
            if (rest := _below(ours, path)) is not None:
                return str(_pure(theirs).joinpath(*rest))
        return path

    def source(self, path: str) -> Json:
        name, path = os.path.basename(path), self._their_path(path)
        if self.traits.get("pathFormat") == "uri":
            from pygls import uris

            # pygls cannot quote a name that is not UTF-8.
            with contextlib.suppress(UnicodeError):
                path = uris.from_fs_path(_pure(path).as_posix()) or path
        return {"name": name, "path": path}

    @property
    def first_line(self) -> int:
        return 0 if self.traits.get("linesStartAt1") is False else 1

    @property
    def first_column(self) -> int:
        return 0 if self.traits.get("columnsStartAt1") is False else 1

    def position(self, location: Location) -> Json:
        return {"source": self.source(location.path), "line": max(location.line - 1, 0) + self.first_line}
