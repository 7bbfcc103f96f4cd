"""Text for a terminal, or for a file in its place."""

import contextlib
import enum
import json
import os
import re
import select
import shlex

# A program's values and paths must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_MAP_ENTRY = re.compile(r'"sourceFileMap": (\{"(?:[^"\\]|\\.)*": "(?:[^"\\]|\\.)*"\})')
_OPTIONS = {
    '"python" and "pythonArgs"': "--python",
    '"python"': "--python",
    '"program"': "The script",
    '"miDebuggerPath"': "--debugger-path",
    '"additionalSOLibSearchPath"': "--library-path",
}


def in_options(text: str) -> str:
    """The server's advice names launch keys, where the command line has options."""
    for key, option in _OPTIONS.items():
        text = text.replace(key, option)
    return _MAP_ENTRY.sub(
        lambda it: "--source-map " + shlex.quote("=".join(json.loads(it[1]).popitem())), text
    )


class Style(enum.Enum):
    PLAIN = ""
    STRONG = "1"
    FAINT = "2"
    BAD = "1;31"
    GOOD = "32"
    WARNING = "33"
    PYTHON = "1;32"
    NATIVE = "1;34"
    NAME = "36"


class Screen:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._has_colour = os.isatty(fd) and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"

    def paint(self, text: str, style: Style = Style.PLAIN) -> str:
        """One line, or part of one."""
        text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
        return f"\x1b[{style.value}m{text}\x1b[0m" if self._has_colour and style.value else text

    def show(self, *lines: str) -> None:
        """In one write, so that other processes' output does not land in the middle."""
        data = "".join(line + "\n" for line in lines).encode(errors="backslashreplace")
        # The reader may have left, as `head` does.
        with contextlib.suppress(OSError):
            while data:
                select.select([], [self._fd], [])
                data = data[os.write(self._fd, data) :]

    def say(self, text: str, style: Style = Style.PLAIN) -> None:
        self.show(*(self.paint(line, style) for line in text.rstrip("\n").split("\n")))
