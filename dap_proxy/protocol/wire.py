"""JSON messages behind a Content-Length header, as the editor, the agent and lldb-dap all frame them."""

import json
import logging
import re
from typing import Any

import anyio

from dap_proxy.protocol.framing import frame
from dap_proxy.protocol.stream import Stream

Json = dict[str, Any]

MOST_HEADER_BYTES = 4096
MOST_MESSAGE_BYTES = 16 << 20
MOST_NESTING = 64
MOST_VALUES = 1_000_000

_HEADER_LINE = re.compile(rb"([\w-]+):[ \t]*(.*?)[ \t]*")
_STRING = re.compile(rb'"[^"]*"?')
_BRACKETS = bytes.maketrans(b"{}", b"[]"), bytes(set(range(256)) - set(b"[]{}"))
log = logging.getLogger("dap_proxy")


class BadMessage(Exception):
    """One message is unusable. The next can still be read."""


class BrokenStream(Exception):
    """There is no telling where the next message starts, or the peer does not speak DAP."""


def _content_length(header: bytes) -> int:
    fields = {}
    for line in header.strip().split(b"\r\n"):
        match = _HEADER_LINE.fullmatch(line)
        if not match:
            raise BrokenStream(f"{line[:60]!r} is not a DAP header. Send Content-Length, then a blank line.")
        fields[match[1].lower()] = match[2]
    length = fields.get(b"content-length", b"")
    if not length.isdigit():
        raise BrokenStream("A message has no Content-Length header with a number of bytes.")
    if len(length) > 12 or int(length) > MOST_MESSAGE_BYTES:
        raise BrokenStream(f"A message is larger than the limit of {MOST_MESSAGE_BYTES >> 20} MiB.")
    return int(length)


def _check_shape(body: bytes) -> None:
    """Parsing takes stack for each level, and 25 times the memory for small values."""
    shape, depth = _STRING.sub(b"", body.replace(b"\\\\", b"").replace(b'\\"', b"")), 0
    if shape.count(b",") > MOST_VALUES:
        raise BadMessage(f"A message holds more than the limit of {MOST_VALUES:,} values.")
    for bracket in shape.translate(*_BRACKETS):
        depth += 1 if bracket == ord("[") else -1
        if depth > MOST_NESTING:
            raise BadMessage(f"A message nests deeper than the limit of {MOST_NESTING} levels.")


def _parse(body: bytes) -> Json:
    if len(body) > MOST_VALUES or body.count(b"[") + body.count(b"{") > MOST_NESTING:
        _check_shape(body)
    try:
        message = json.loads(body.decode(errors="surrogateescape"))
    except ValueError as error:
        raise BadMessage(f"A message is not valid JSON: {error}.") from error
    if not isinstance(message, dict):
        raise BadMessage("A message is not a JSON object.")
    return message


class Channel:
    def __init__(self, peer: str, stream: Stream) -> None:
        self.peer = peer
        self.stream = stream

    def send(self, message: Json) -> None:
        data = frame(message)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s <- %s", self.peer, data.partition(b"\r\n\r\n")[2].decode())
        self.stream.send(data)

    async def receive(self) -> Json | None:
        """None at the end of the stream."""
        try:
            header = await self.stream.input.receive_until(b"\r\n\r\n", MOST_HEADER_BYTES)
            body = await self.stream.input.receive_exactly(_content_length(header))
        except (anyio.IncompleteRead, anyio.ClosedResourceError):
            return None
        except anyio.DelimiterNotFound as error:
            raise BrokenStream(f"A header is longer than the limit of {MOST_HEADER_BYTES} bytes.") from error
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s -> %s", self.peer, body.decode(errors="backslashreplace"))
        return _parse(body)
