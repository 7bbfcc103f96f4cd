"""From the file names that a compiler recorded to the files on this machine."""

import functools
import itertools
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from attrs import frozen

from dap_proxy.symbols import cython, usercode
from dap_proxy.symbols.choices import Choices
from dap_proxy.symbols.projects import Project

# Unrelated projects share a path such as src/utils.cpp, but hardly one with this many components.
_TELLING_TAIL = 3
# Bazel records this as the compiler's working folder, so that builds do not depend on where they ran.
_BUILD_FOLDER = "/proc/self/cwd/"
_LINK_FOREST = re.compile(r"\.runfiles/|/execroot/")


@frozen
class Location:
    path: str
    line: int


def shared_tail(one: str, other: str) -> int:
    """How many of their last components two paths have in common."""
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return sum(itertools.takewhile(bool, itertools.starmap(operator.eq, pairs)))


def moved_folders(recorded: str, path: str) -> tuple[str, str]:
    """The `sourceFileMap` entry that turns one into the other."""
    plain = os.path.normpath(recorded)
    tail = max(min(shared_tail(plain, path), plain.lstrip("/").count("/"), path.count("/") - 1), 1)
    old, new = (each.rsplit("/", tail)[0] for each in (plain, path))
    return old if "/" in plain else ".", new


def _is_relative(recorded: str) -> bool:
    return not os.path.isabs(recorded) or recorded.startswith(_BUILD_FOLDER)


def _tails(recorded: str) -> list[str]:
    """Longest first."""
    plain = os.path.normpath(recorded).removeprefix(_BUILD_FOLDER)
    parts = [part for part in plain.split("/") if part not in ("", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _mapped(pairs: Iterable[tuple[str, str]], recorded: str) -> str | None:
    plain = os.path.normpath(recorded)
    for old, new in pairs:
        for path in (recorded, plain, "./" + plain) if plain[0] != "/" else (recorded, plain):
            if path.startswith(old + "/") and os.path.isfile(mapped := new + path[len(old) :]):
                return os.path.normpath(mapped)
    return None


@frozen
class Matches:
    """What a library's files of one name are to a file on this machine."""

    # That very file, or a copy with the same text.
    sure: Sequence[str] = ()
    # Gone from where they were built, and closer to that file than to any other. Several make it ambiguous.
    moved: Sequence[str] = ()
    # Another file that is here too.
    others: Sequence[str] = ()


class Sources:
    def __init__(
        self,
        file_map: Mapping[str, str],
        roots: Iterable[str],
        choices: Choices | None = None,
        may_be: Callable[["Sources", str, str], bool] = lambda sources, recorded, path: True,
    ) -> None:
        """`roots` are the project's folders, where a file that was built elsewhere is looked for.

        `may_be` judges a file found there that shares little of its path with the recorded one.
        """
        self.choices = choices or Choices()
        self._file_map = sorted(((old.rstrip("/"), new) for old, new in file_map.items()), reverse=True)
        self._learnt: list[tuple[str, str]] = []
        # Files that the editor has breakpoints in.
        self._named: set[str] = set()
        self._roots = list(dict.fromkeys(roots))
        self._real_roots = [(root.rstrip("/"), os.path.realpath(root)) for root in self._roots]
        self._in_workspace: dict[str, str] = {}
        self._local: dict[str, str | None] = {}
        self._projects: dict[Path, Project] = {}
        self._user: dict[str, bool] = {}
        self._texts: dict[str, list[str]] = {}
        self._cython: dict[str, cython.CythonMap | None] = {}
        self._statements: dict[tuple[str, int], Location | None] = {}
        self._may_be = may_be
        # Rises whenever answers already given may have changed.
        self.revision = 0

    def local(self, recorded: str) -> str | None:
        if recorded not in self._local:
            self._local[recorded] = self._find(recorded)
        return self._local[recorded]

    def stated(self, recorded: str) -> str | None:
        """The file without any guess: by `sourceFileMap`, or still where it was built."""
        if mapped := _mapped(self._file_map, recorded):
            return mapped
        plain = os.path.normpath(recorded)
        if _is_relative(recorded):
            return None
        if os.path.isfile(recorded):
            return self.in_workspace(plain if _is_same_file(plain, recorded) else os.path.realpath(recorded))
        # As in build/../x.c, once the build folder is deleted.
        return plain if os.path.isfile(plain) else None

    def in_workspace(self, path: str) -> str:
        """The project's own name for a file that a build or a program reaches through symbolic links."""
        if path not in self._in_workspace:
            real = os.path.realpath(path)
            names = (root + real[len(at) :] for root, at in self._real_roots if real.startswith(at + "/"))
            is_forest = bool(_LINK_FOREST.search(path))
            is_inside = not is_forest and path.startswith(tuple(f"{root}/" for root, _ in self._real_roots))
            found = path if real == path or is_inside else next(names, real if is_forest else path)
            self._in_workspace[path] = found
        return self._in_workspace[path]

    def _find(self, recorded: str) -> str | None:
        stated, learnt = self.stated(recorded), _mapped(self._learnt, recorded)
        if stated:
            return learnt if learnt and _is_same_file(learnt, stated) else stated
        if usercode.is_library_source(os.path.normpath(recorded)):
            return None
        guess = learnt or self._under_roots(recorded)
        guess = guess and self.in_workspace(guess)
        if guess and shared_tail(os.path.normpath(recorded), guess) < _TELLING_TAIL:
            return guess if self._may_be(self, recorded, guess) else None
        return guess

    def _under_roots(self, recorded: str) -> str | None:
        for index, tail in enumerate(_tails(recorded)):
            found = [path for path in self._named if path.endswith("/" + tail)]
            found = found or [
                path for root in self._roots if os.path.isfile(path := os.path.join(root, tail))
            ]
            if not (found or index) and _is_relative(recorded):
                found = self._above_roots(tail)
            if found:
                return found[0] if all(_is_same_file(found[0], path) for path in found) else None
        return None

    def _above_roots(self, name: str) -> list[str]:
        """A relative name starts at the top of a workspace, and the program may lie deep inside that."""
        paths = (str(folder / name) for _, real in self._real_roots for folder in Path(real).parents)
        return list(itertools.islice(filter(os.path.isfile, paths), 1))

    def is_same_text(self, one: str, other: str) -> bool:
        """Builds often work on a copy of a source file."""
        return os.path.basename(one) == os.path.basename(other) and self.text(one) == self.text(other)

    def learn(self, recorded: str, path: str) -> None:
        """Takes the editor's word that `path` is that file, and that its neighbours have moved with it."""
        self._named.add(path)
        if tree := self.choices.note_breakpoint(path):
            self._roots.append(tree)
            self._forget()
        if self._local.get(recorded) == path or (
            recorded not in self._local and self.stated(recorded) == path
        ):
            return
        if (pair := moved_folders(recorded, path)) not in self._learnt:
            self._learnt.append(pair)
        self._local = {name: found for name, found in self._local.items() if found}
        self._local[recorded] = path
        self._forget()

    def _forget(self) -> None:
        self._user.clear()
        self._statements.clear()
        self.revision += 1

    def matches(self, path: str, recorded: Sequence[str]) -> Matches:
        present = {name: found for name in recorded if (found := self.stated(name))}
        if same := [name for name, found in present.items() if _is_same_file(found, path)]:
            return Matches(same)
        copies = [name for name, found in present.items() if self.is_same_text(found, path)]
        if len({os.path.realpath(present[name]) for name in copies}) == 1:
            return Matches(copies)
        tails = {
            name: shared_tail(os.path.normpath(name), path)
            for name in recorded
            if name not in present
            and not usercode.is_library_source(name)
            and not self._has_closer(name, path)
        }
        return Matches(
            (), [name for name, tail in tails.items() if tail == max(tails.values())], list(present)
        )

    def _has_closer(self, recorded: str, path: str) -> bool:
        """Whether a different file near `path` has more of the recorded path, as a/x.c has beside b/x.c."""
        tails = _tails(recorded)
        longer = tails[: max(len(tails) - shared_tail(os.path.normpath(recorded), path), 0)]
        folders = [*self._roots, *map(str, Path(path).parents)]
        rivals = (os.path.join(folder, tail) for tail in longer for folder in folders)
        return any(os.path.isfile(rival) and not self.is_same_text(rival, path) for rival in rivals)

    def project(self, path: str) -> Project:
        found = Project(path)
        return self._projects.setdefault(found.root, found)

    @functools.cached_property
    def own(self) -> list[Project]:
        """The projects that the launch names folders of."""
        return [self.project(os.path.join(root, "file")) for root in self._roots]

    def text(self, path: str) -> list[str]:
        if path not in self._texts:
            try:
                self._texts[path] = Path(path).read_text(errors="replace").split("\n")
            except OSError:
                self._texts[path] = []
        return self._texts[path]

    def is_user(self, recorded: str) -> bool:
        if recorded not in self._user:
            path = self.local(recorded)
            self._user[recorded] = path is not None and self.choices.is_user(os.path.normpath(recorded), path)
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
