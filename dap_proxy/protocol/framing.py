"""A message as bytes. The guardian uses this where only the standard library is at hand."""

import json
from typing import Any


def frame(message: dict[str, Any]) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
