"""From the file names that a compiler recorded to the files on this machine."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attrs import frozen

from dap_proxy.mixed import cython, usercode


@frozen
class Location:
    path: str
    line: int


def shared_tail(one: str, other: str) -> int:
    """How many of their last components two paths have in common."""
    return len(os.path.commonprefix([one.split("/")[::-1], other.split("/")[::-1]]))  # type: ignore[list-item,unused-ignore]


class Sources:
    def __init__(self, file_map: Mapping[str, str], roots: Iterable[str]) -> None:
        """`roots` are the project's folders, where a file that was built elsewhere is looked for."""
        self._file_map = sorted(((old.rstrip("/"), new) for old, new in file_map.items()), reverse=True)
        self._roots = list(dict.fromkeys(roots))
        self._local: dict[str, str | None] = {}
        self._user: dict[str, bool] = {}
        self._texts: dict[str, list[str]] = {}
        self._cython: dict[str, cython.CythonMap | None] = {}
        self._statements: dict[tuple[str, int], Location | None] = {}
        # Rises whenever answers already given may have changed.
        self.revision = 0

    def local(self, recorded: str) -> str | None:
        if recorded not in self._local:
            self._local[recorded] = self._find(recorded)
        return self._local[recorded]

    def _find(self, recorded: str) -> str | None:
        plain = os.path.normpath(recorded)
        for old, new in self._file_map:
            for path in (recorded, plain):
                if path.startswith(old + "/") and os.path.isfile(mapped := new + path[len(old) :]):
                    return os.path.normpath(mapped)
        if os.path.isabs(recorded) and os.path.isfile(recorded):
            return plain if os.path.exists(plain) else os.path.realpath(recorded)
        if usercode.is_library_source(plain):
            return None
        parts = [part for part in plain.split("/") if part not in ("", "..")]
        for start in range(len(parts)):
            found = {
                path for root in self._roots if os.path.isfile(path := os.path.join(root, *parts[start:]))
            }
            if found:
                return found.pop() if len({os.path.realpath(path) for path in found}) == 1 else None
        return None

    def is_mapped(self, recorded: str) -> bool:
        return any(os.path.normpath(recorded).startswith(old + "/") for old, _ in self._file_map)

    def is_same_text(self, one: str, other: str) -> bool:
        """Builds often work on a copy of a source file."""
        return os.path.basename(one) == os.path.basename(other) and self.text(one) == self.text(other)

    def learn(self, recorded: str, path: str) -> None:
        """Takes the editor's word that `path` is that file, and that its neighbours have moved with it."""
        if self.local(recorded) == path:
            return
        plain = os.path.normpath(recorded)
        tail = shared_tail(plain, path)
        old, new = (each.rsplit("/", tail)[0] for each in (plain, path))
        if old:
            self._file_map.append((old, new))
        self._local = {name: found for name, found in self._local.items() if found} | {recorded: path}
        self._user.clear()
        self._statements.clear()
        self.revision += 1

    def matches(self, path: str, recorded: Sequence[str]) -> tuple[list[str], list[str]]:
        """Which of a library's files of the same name is `path`, and else between which one cannot tell."""
        real = os.path.realpath(path)
        same = [name for name in recorded if (found := self.local(name)) and os.path.realpath(found) == real]
        lost = [name for name in recorded if not self.local(name) and not usercode.is_library_source(name)]
        if same or not lost:
            return same, []
        best = max(shared_tail(os.path.normpath(name), path) for name in lost)
        close = [name for name in lost if shared_tail(os.path.normpath(name), path) == best]
        return (close, []) if len({os.path.normpath(name) for name in close}) == 1 else ([], close)

    def text(self, path: str) -> list[str]:
        if path not in self._texts:
            try:
                self._texts[path] = Path(path).read_text(errors="replace").split("\n")
            except OSError:
                self._texts[path] = []
        return self._texts[path]

    def is_user(self, recorded: str) -> bool:
        if recorded not in self._user:
            is_library = usercode.is_library_source(os.path.normpath(recorded))
            self._user[recorded] = not is_library and self.local(recorded) is not None
        return self._user[recorded]

    def cython_map(self, recorded: str) -> cython.CythonMap | None:
        path = self.local(recorded)
        if path and path not in self._cython:
            lines = self.text(path) if path.endswith((".c", ".cpp", ".cxx", ".cc")) else []
            self._cython[path] = (
                cython.CythonMap(lines) if lines and lines[0].startswith(cython.HEADER) else None
            )
        return self._cython[path] if path else None

    def pyx_path(self, recorded_c: str, name: str) -> str | None:
        """Cython names a source relative to its package's root, which usually holds the C file too."""
        c_path = Path(self.local(recorded_c) or recorded_c)
        for path in (*(folder / name for folder in c_path.parents), c_path.with_name(os.path.basename(name))):
            if path.is_file():
                return str(path)
        return self.local(name)

    def location(self, recorded: str, line: int) -> Location | None:
        """What to show for a position in the debug information."""
        path = self.local(recorded)
        generated = self.cython_map(recorded) if path and self.is_user(recorded) else None
        if (
            generated
            and (block := generated.block_at(line)).file
            and (pyx := self.pyx_path(recorded, block.file))
        ):
            return Location(pyx, block.line)
        return Location(path, line) if path else None

    def statement(self, recorded: str, line: int) -> Location | None:
        """The same, if it is a place in the user's code where a step may end."""
        if not self.is_user(recorded):
            return None
        if (recorded, line) not in self._statements:
            found, generated = self.location(recorded, line), self.cython_map(recorded)
            if generated:
                counts = (
                    generated.block_at(line).is_statement and found and found.path != self.local(recorded)
                )
            else:
                counts = found and not usercode.is_unwritten_line(
                    "".join(self.text(found.path)[line - 1 : line])
                )
            self._statements[recorded, line] = found if counts else None
        return self._statements[recorded, line]
