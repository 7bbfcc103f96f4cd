"""GDB/MI text: quoting commands, and parsing the few kinds of record that matter."""

import re
from typing import Any

from attrs import frozen
from pygdbmi import gdbescapes, gdbmiparser

_WANTED = re.compile(r"(\d{0,18})(\^\w+|\*stopped|=thread-exited|=dap-\w+)(?:,(.*))?")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
# What follows the address in a stop's frame. It is most of the record, and the parser is slow.
_FRAME_DETAILS = re.compile(
    rf",func={_STRING.pattern},args=\[(?:\{{name={_STRING.pattern}\}},?)*\](?:,\w+={_STRING.pattern})*\}}"
)
_RESULT = re.compile(r'[\w-]+=(?:""|0)')
_REDUCTIONS = (
    re.compile(rf"\{{(?:{_RESULT.pattern}(?:,{_RESULT.pattern})*)?\}}"),
    re.compile(r'\[(?:(?:[\w-]+=)?(?:""|0)(?:,(?:[\w-]+=)?(?:""|0))*)?\]'),
)


@frozen
class Record:
    token: int | None
    # With its mark: `^done`, `*stopped`; or `~` for console text and warnings, in the field `text`.
    kind: str
    fields: dict[str, Any]


def quote(text: str) -> str:
    """One argument, whatever the text holds."""
    data = text.encode(errors="surrogateescape")
    return '"' + re.sub(rb'[^ -~]|["\\]', _escape, data).decode() + '"'


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\" + match[0] if match[0] in b'"\\' else b"\\%03o" % match[0][0]


def _well_formed(body: str) -> bool:
    """pygdbmi never returns from a list that is cut short, or a tuple of bare values."""
    shape, previous = "{" + _STRING.sub('""', body) + "}", ""
    while shape != previous:
        previous = shape
        for reduction in _REDUCTIONS:
            shape = reduction.sub("0", shape)
    return shape == "0"


def _unescape(quoted: str) -> str:
    try:
        return gdbescapes.unescape(quoted[1:-1])
    except ValueError:
        return quoted[1:-1]


def parse(line: str) -> Record | None:
    if line.startswith(("~", '&"warning')) and _STRING.fullmatch(line, 1):
        return Record(None, "~", {"text": _unescape(line[1:])})
    match = _WANTED.fullmatch(line)
    if not match:
        return None
    token, kind, body = int(match[1]) if match[1] else None, match[2], match[3] or ""
    body = _FRAME_DETAILS.sub("}", body, 1) if kind == "*stopped" else body
    name, _, value = body.partition("=")
    if _STRING.fullmatch(value):
        # The parser is quadratic in the length of a string, and replies of the script are one long string.
        return Record(token, kind, {name: _unescape(value)})
    try:
        fields = gdbmiparser.parse_response(f"^done,{body}")["payload"] if body and _well_formed(body) else {}
    except (ValueError, RecursionError):
        fields = {}
    return Record(token, kind, fields or {})
