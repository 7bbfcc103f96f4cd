"""Commands to gdb and their replies, over its machine interface."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import anyio

from dap_proxy.native.gdb import mi
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import log
from dap_proxy.waiting import Signal

_LONGEST_LINE = 1 << 28

OnRecord = Callable[[mi.Record], None]


def script(operation: str, arguments: dict[str, Any]) -> str:
    """The command for an operation of the script in `inside`."""
    return f"-dap {operation} {mi.quote(json.dumps(arguments))}"


class Conversation:
    def __init__(self, stream: Stream, changed: Signal, on_event: OnRecord) -> None:
        self.stream = stream
        # What gdb has printed since the last `ask`.
        self.console: list[str] = []
        self._changed = changed
        self._on_event = on_event
        self._tokens = itertools.count(1)
        self._waiting: dict[int, OnRecord] = {}

    async def read(self) -> None:
        """Returns when gdb is gone."""
        try:
            while True:
                line = (await self.stream.input.receive_until(b"\n", _LONGEST_LINE)).decode(errors="replace")
                if not line.startswith("(gdb)"):
                    log.debug("gdb -> %s", line)
                    if record := mi.parse(line):
                        self._take(record)
        except (anyio.IncompleteRead, anyio.DelimiterNotFound):
            pass
        finally:
            self.stream.close()

    def _take(self, record: mi.Record) -> None:
        if record.kind == "~":
            self.console.append(record.fields["text"])
            return
        if not record.kind.startswith("^"):
            self._on_event(record)
        elif on_reply := self._waiting.pop(record.token or 0, None):
            on_reply(record)
        self._changed.notify()

    def post(self, command: str, on_reply: OnRecord | None = None) -> None:
        if on_reply:
            token = next(self._tokens)
            self._waiting[token], command = on_reply, f"{token}{command}"
        log.debug("gdb <- %s", command)
        self.stream.send(f"{command}\n".encode(errors="surrogateescape"))

    async def ask(self, command: str, is_in_vain: Callable[[], object]) -> mi.Record | None:
        replies: list[mi.Record] = []
        self.console.clear()
        self.post(command, replies.append)
        await self._changed.until(lambda: replies or is_in_vain())
        return replies[0] if replies else None
