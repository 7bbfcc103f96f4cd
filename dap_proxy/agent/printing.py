"""Copies what a line in the debug console prints, where the program's own output does not go there."""

from __future__ import annotations

import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_CHARACTERS = 1 << 20


class _Copying:
    """Stands in for a stream. Code that keeps it, such as a new log handler, still reaches the stream."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.ident, self.text = stream, get_ident(), ""

    def write(self, text: str) -> Any:
        written = self.stream.write(text)
        if get_ident() == self.ident and len(self.text) < _MOST_CHARACTERS:
            self.text += text[:_MOST_CHARACTERS]
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def __repr__(self) -> str:
        return repr(self.stream)


class Printed:
    """When this context ends, `texts` has what this thread has written, by the name of the stream."""

    def __init__(self, texts: dict[str, str], is_shown_anyway: bool) -> None:
        """`is_shown_anyway` is true of the streams that the program has started with."""
        self._texts = texts
        self._copies = {
            name: _Copying(stream)
            for name in ("stdout", "stderr")
            if (stream := getattr(sys, name, None)) is not None
            and not (is_shown_anyway and stream is getattr(sys, f"__{name}__", None))
        }

    def __enter__(self) -> None:
        vars(sys).update(self._copies)

    def __exit__(self, *_: object) -> None:
        for name, copy in self._copies.items():
            if getattr(sys, name, None) is copy:
                setattr(sys, name, copy.stream)
            if copy.text:
                self._texts[name] = copy.text
            copy.ident, copy.text = 0, ""
