"""From a Python file that `pip install .` has copied back to its original in the source tree."""

from __future__ import annotations

import posix

from .environment import as_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_SITES = ("/site-packages/", "/dist-packages/")
# Where projects keep their packages.
_LAYOUTS = ("", "/src", "/python", "/py", "/lib")


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (OSError, ValueError):
        return None


def _split(path: str) -> tuple[str, str]:
    """The folder that a file is installed in, and its name there. Both are empty for any other file."""
    end = max((path.rfind(site) + len(site) for site in _SITES if site in path), default=0)
    return (path[:end], path[end:]) if end else ("", "")


def _origin(record: bytes | None) -> str | None:
    """The folder that a `direct_url.json` names. The agent has neither `json` nor `urllib` at hand."""
    if not record or b'"dir_info"' not in record or b'"file://' not in record:
        return None
    first, *escaped = record.partition(b'"file://')[2].partition(b'"')[0].split(b"%")
    try:
        return as_text(first + b"".join(bytes([int(it[:2], 16)]) + it[2:] for it in escaped))
    except ValueError:
        return None


class Copies:
    """An original is in a folder that pip has installed from, or has a breakpoint."""

    def __init__(self) -> None:
        self._named: frozenset[str] = frozenset()
        self._origins: dict[str, list[str]] = {}

    def add(self, paths: Iterable[str]) -> bool:
        """Takes the files that have breakpoints. True if one of them is new."""
        before, self._named = self._named, self._named.union(paths)
        return before != self._named

    def _origins_of(self, site: str) -> list[str]:
        if site not in self._origins:
            try:
                names = [name for name in posix.listdir(site) if name.endswith(".dist-info")]
            except (OSError, ValueError):
                names = []
            records = (read(f"{site}{name}/direct_url.json") for name in names)
            self._origins[site] = list(filter(None, map(_origin, records)))
        return self._origins[site]

    def namesakes(self, path: str) -> list[str]:
        """The files with breakpoints that an installed file may be a copy of."""
        name = _split(path)[1]
        return [it for it in sorted(self._named) if name and it.endswith("/" + name) and not _split(it)[0]]

    def original(self, path: str) -> str:
        """The file itself, unless it is an installed copy of one that has the same text."""
        site, name = _split(path)
        if not site or path in self._named:
            return path
        candidates = self.namesakes(path)
        candidates += [f"{root}{layout}/{name}" for root in self._origins_of(site) for layout in _LAYOUTS]
        return next((it for it in candidates if (text := read(it)) is not None and text == read(path)), path)
