"""Source lines found by a trailing marker comment: `# @name`, `// @name` or `! @name`."""

import functools
import re
from pathlib import Path

import attrs

PROGRAMS = Path(__file__).resolve().parents[1] / "programs"
_MARKER = re.compile(r"(?:#|//|!) @(\w+)\s*$")


@functools.cache
def _markers(path: Path) -> dict[str, int]:
    found: dict[str, int] = {}
    for line, text in enumerate(path.read_text(errors="replace").split("\n"), start=1):
        if match := _MARKER.search(text):
            assert match[1] not in found, f"{path} has two markers named {match[1]}"
            found[match[1]] = line
    return found


@attrs.frozen(repr=False)
class Place:
    """A line of a file. It reads `file:marker`, or `file:line` where the line has no marker."""

    path: Path
    line: int

    def __repr__(self) -> str:
        markers = _markers(self.path) if self.path.is_file() else {}
        name = next((name for name, line in markers.items() if line == self.line), self.line)
        return f"{self.path.name}:{name}"


@attrs.frozen
class Source:
    """A file with markers. A relative path is taken from tests/programs."""

    path: Path = attrs.field(converter=PROGRAMS.joinpath)

    def at(self, marker: str) -> Place:
        markers = _markers(self.path)
        assert marker in markers, f"{self.path} has no marker @{marker}"
        return Place(self.path, markers[marker])

    def __fspath__(self) -> str:
        return str(self.path)
