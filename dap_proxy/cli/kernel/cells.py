"""The cells that the kernel knows, their files, and the native code that is written inside them."""

import ast
import contextlib
import functools
import itertools
import os
import re
import shutil
import struct
import warnings
from collections.abc import Iterable
from pathlib import Path

from attrs import define, frozen

from dap_proxy.errors import UserError
from dap_proxy.symbols.sources import Location

# What stands in a cell's file for a line of IPython's own syntax, which follows it.
STAND_IN = "pass  # IPython: "
_MAGIC = re.compile(r"(\s*)(([^#=]*=\s*)?[%!]|[?/,;]|.*\?\s*$)")
_NEWLINE = re.compile(r"\r\n?|\n")
_MULTIPLIER, _MASK = 0x5BD1E995, 0xFFFFFFFF


def murmur2(data: bytes, seed: int) -> int:
    """The 32-bit MurmurHash2, by which ipykernel and JupyterLab both name a cell."""

    def mixed(number: int) -> int:
        return number * _MULTIPLIER & _MASK

    state, whole = seed ^ len(data), len(data) & ~3
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        state = mixed(state) ^ mixed(mixed(word) ^ mixed(word) >> 24)
    if data[whole:]:
        state = mixed(state ^ int.from_bytes(data[whole:], "little"))
    state = mixed(state ^ state >> 13)
    return state ^ state >> 15


def _as_python(lines: list[str]) -> tuple[list[str], ast.Module | None]:
    """The same lines with a statement in place of each magic, and their tree if they are Python then."""
    lines = list(lines)
    while True:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return lines, ast.parse("\n".join(lines))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            at = (getattr(error, "lineno", None) or len(lines) + 1) - 1
        # The parser may blame a later line, as it does for a quote or a bracket in a shell command.
        suspects = (it for it in range(min(at, len(lines) - 1), -1, -1) if STAND_IN not in lines[it])
        at, magic = next(((it, found) for it in suspects if (found := _MAGIC.match(lines[it]))), (0, None))
        if magic is None:
            return lines, None
        lines[at] = magic[1] + STAND_IN + lines[at].lstrip()
        while lines[at].endswith("\\") and (at := at + 1) < len(lines):
            lines[at] = "# " + lines[at]


@frozen
class Passage:
    """Text in a cell that may be compiled as another language."""

    text: str
    # The cell's line that has the start of the text, and those lines that hold no Python.
    first: int
    lines: range


@define(eq=False, slots=False)
class Cell:
    """Its lines count from its very start, as an editor shows them."""

    code: str
    path: str
    count: int | None = None

    @functools.cached_property
    def skipped(self) -> int:
        """IPython drops the empty lines at the start before it compiles a cell."""
        return len(list(itertools.takewhile(lambda line: not line.strip(), _NEWLINE.split(self.code)[:-1])))

    @functools.cached_property
    def _lines(self) -> list[str]:
        return _NEWLINE.split(self.code)[self.skipped :]

    @property
    def magic(self) -> str:
        """The name of its cell magic, if it has one."""
        return found[1] if (found := re.match(r"\s*%%(\w+)", self._lines[0])) else ""

    @functools.cached_property
    def _python(self) -> tuple[list[str], ast.Module | None]:
        if self.magic:
            return [STAND_IN + self._lines[0]], None
        # IPython also takes away an indentation that the whole cell has.
        indent = self._lines[0].removesuffix(self._lines[0].lstrip())
        return _as_python([line.removeprefix(indent) for line in self._lines])

    @property
    def python(self) -> str:
        """Has the lines of the code that runs, under the same numbers."""
        return "\n".join(self._python[0]) + "\n"

    @functools.cached_property
    def passages(self) -> list[Passage]:
        if self.magic:
            body = range(self.skipped + 2, self.skipped + len(self._lines) + 1)
            return [Passage("\n".join(self._lines[1:]), body.start, body)]
        found = []
        for node in ast.walk(self._python[1] or ast.Module([], [])):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                start, end = node.lineno + self.skipped, (node.end_lineno or 0) + self.skipped
                # A backslash may hide the first line's end. With other such escapes, the lines do not match.
                first = end - node.value.count("\n")
                if start < end and first in (start, start + 1):
                    has_last = bool(node.value.rpartition("\n")[2].strip())
                    found.append(Passage(node.value, first, range(start + 1, end + has_last)))
        return found

    def is_passage(self, line: int) -> bool:
        return any(line in passage.lines for passage in self.passages)


@frozen
class _Copy:
    """A passage in a file that has been compiled."""

    cell: Cell
    lines: range
    path: str
    # What a line of the file has more than the same line of the cell.
    shift: int


class Cells:
    def __init__(self) -> None:
        # Where ipykernel says that its cells are, and the seed of their names.
        self.folder, self.seed = "", 0
        self._by_path: dict[str, Cell] = {}
        # The texts that have been run, with their execution counts. The latest is last.
        self._executed: dict[str, int | None] = {}
        self._by_code: dict[str, Cell] = {}
        self._libraries: set[str] = set()
        self._compiled: dict[str, str] = {}
        self._copies: list[_Copy] = []

    def note_execution(self, code: str, count: int | None = None) -> None:
        """This is all that a cell costs until something is asked about it."""
        if count is None:
            self._executed.pop(code, None)
        self._executed[code] = count

    def of(self, code: str) -> Cell:
        if code not in self._by_code:
            path = f"{self.folder}/{murmur2(code.encode(errors='replace'), self.seed)}.py"
            self._by_code[code] = self._by_path[path] = Cell(code, path)
        self._by_code[code].count = self._executed.get(code)
        return self._by_code[code]

    def at(self, path: str) -> Cell | None:
        if path not in self._by_path and os.path.dirname(path) == self.folder:
            for code in self._executed:
                self.of(code)
        return self.of(self._by_path[path].code) if path in self._by_path else None

    def write(self, cell: Cell) -> None:
        """The debugger reads a cell from its file, which ipykernel names but never writes."""
        try:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            status = os.lstat(self.folder)
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                raise PermissionError("others can write to its folder")
            Path(cell.path).write_text(cell.python, "utf-8", "replace")
        except OSError as error:
            raise UserError(
                f"{cell.path} cannot be written: {error}. Set TMPDIR to another folder."
            ) from error

    def write_at(self, path: str) -> None:
        """For a report, which can do without a cell's text."""
        if cell := self.at(path):
            with contextlib.suppress(UserError):
                self.write(cell)

    def remove_files(self) -> None:
        if self._by_path:
            shutil.rmtree(self.folder, ignore_errors=True)

    # Native code in cells

    def find_copies(self, libraries: Iterable[str]) -> None:
        """%%cython and load_inline leave the source that they compile beside the library."""
        for library in map(Path, set(libraries) - self._libraries):
            self._libraries.add(str(library))
            for path in (
                library.parent / f"{library.name.partition('.')[0]}.pyx",
                library.parent / "main.cpp",
            ):
                with contextlib.suppress(OSError):
                    self._compiled[str(path)] = path.read_text("utf-8", "replace")
        self._copies = []
        for cell in map(self.of, reversed(self._executed) if self._compiled else ()):
            for passage, (file, text) in itertools.product(cell.passages, self._compiled.items()):
                if passage.text.strip() and (at := text.find(passage.text)) >= 0:
                    shift = text.count("\n", 0, at) + 1 - passage.first
                    # An earlier form of the same cell has the same passage.
                    if not self.cell_line(Location(file, passage.lines.start + shift)):
                        self._copies.append(_Copy(cell, passage.lines, file, shift))

    def places(self, cell: Cell, line: int) -> list[Location]:
        """Where a cell's line is to the debugger. A passage is nowhere until it has been compiled."""
        if not cell.is_passage(line):
            return [Location(cell.path, max(line - cell.skipped, 1))]
        return [
            Location(it.path, line + it.shift) for it in self._copies if it.cell is cell and line in it.lines
        ]

    def cell_line(self, place: Location) -> tuple[Cell, int] | None:
        """The reverse of `places`."""
        if cell := self.at(place.path):
            return cell, place.line + cell.skipped
        copies = (it for it in self._copies if it.path == place.path and place.line - it.shift in it.lines)
        return next(((self.of(it.cell.code), place.line - it.shift) for it in copies), None)
