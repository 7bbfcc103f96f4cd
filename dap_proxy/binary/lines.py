"""DWARF line tables, decoded one sequence at a time."""

import bisect
import contextlib
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dap_proxy.arch import cpu
from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import Elf
from dap_proxy.binary.forms import DAMAGE, build_folders, read_form

_HIGHEST_BYTE = (1 << cpu.ADDRESS_BITS - 40) - 1
_SET_ADDRESS = re.compile(rb"\x00\x09\x02(?!\x00{8})(.{5}[\x00-\x%x])\x00\x00" % _HIGHEST_BYTE, re.DOTALL)
_END_SEQUENCE = b"\x00\x01\x01"
# Those bytes also occur inside a sequence. After a true end, an address is set before any row is made.
_BEGINNING = re.compile(
    rb"(?:[\x03\x04\x05\x0c][\x80-\xff]*[\x00-\x7f]|[\x06\x07\x0a\x0b]|\x00\x02\x04.)*\x00\x09\x02", re.DOTALL
)
_PATH, _FOLDER = 1, 2


class Row(NamedTuple):
    """A tuple, since libraries have millions."""

    address: int
    file: str
    line: int
    ends_prologue: bool
    # False for a row that is kept since inlined code may begin there: the file changes, or it is the next
    # one of a statement.
    is_statement: bool
    column: int = 0


class _Unit:
    def __init__(self, table: "LineTable", offset: int) -> None:
        self._table = table
        self.offset = offset
        cursor = Cursor(table.data, offset)
        self.end, self._width = cursor.unit()
        self._version = cursor.fixed(2)
        cursor.take(2 if self._version >= 5 else 0)
        header_size = cursor.fixed(self._width)
        self.program = cursor.at + header_size
        # Addresses advance in units of the shortest instruction.
        self._unit = cursor.take(2 if self._version >= 4 else 1)[0]
        self._is_statement = bool(cursor.fixed(1))
        self._line_base = cursor.fixed(1, signed=True)
        self._line_range = cursor.fixed(1)
        self._operands = b"\0" + cursor.take(cursor.fixed(1) - 1)
        self._files_at = cursor.at

    @cached_property
    def files(self) -> list[str]:
        with contextlib.suppress(*DAMAGE):
            return self._read_files()
        return []

    def _read_files(self) -> list[str]:
        cursor = Cursor(self._table.data, self._files_at)
        if self._version >= 5:
            folders = [str(entry[_PATH]) for entry in self._entries(cursor)]
            files = [(int(entry.get(_FOLDER, 0)), str(entry[_PATH])) for entry in self._entries(cursor)]
        else:
            folders = [self._table.build_folders.get(self.offset, "")]
            folders += map(os.fsdecode, iter(cursor.string, b""))
            files = [(0, "")]
            for name in iter(cursor.string, b""):
                files.append((cursor.leb(), os.fsdecode(name)))
                cursor.leb(), cursor.leb()
        folders[1:] = [os.path.join(folders[0], folder) for folder in folders[1:]]
        return [name and os.path.join(folders[folder], name) for folder, name in files]

    def _entries(self, cursor: Cursor) -> list[dict[int, int | str]]:
        layout = [(cursor.leb(), cursor.leb()) for _ in range(cursor.fixed(1))]
        return [
            {content: read_form(self._table.elf, cursor, form, self._width) for content, form in layout}
            for _ in range(cursor.leb())
        ]

    def sequence(self, at: int) -> list[Row]:
        data, files, cursor = self._table.data, self.files, Cursor(self._table.data)
        first_special, line_base, line_range = len(self._operands), self._line_base, self._line_range
        address, file, line, is_statement, ends_prologue = 0, 1, 1, self._is_statement, False
        rows, last_file, stated, column, unit = [], 0, 0, 0, self._unit
        while at < self.end:
            code = data[at]
            at += 1
            if code >= first_special or code == 1:
                if code != 1:
                    address += (code - first_special) // line_range * unit
                    line += line_base + (code - first_special) % line_range
                if (is_statement or file != last_file or line == stated) and line and file < len(files):
                    rows.append(Row(address, files[file], line, ends_prologue, is_statement, column))
                    ends_prologue, last_file, stated = False, file, line * is_statement
            elif code == 5 and data[at] < 0x80:
                column = data[at]
                at += 1
            elif code == 6:
                is_statement = not is_statement
            elif code == 8:
                address += (255 - first_special) // line_range * unit
            elif code == 10:
                ends_prologue = True
            else:
                cursor.at = at
                if code == 0:
                    body = cursor.take(cursor.leb())
                    if body == b"\x01":
                        break
                    if body[:1] == b"\x02":
                        address = int.from_bytes(body[1:], "little")
                elif code == 2:
                    address += cursor.leb() * unit
                elif code == 3:
                    line += cursor.leb(signed=True)
                elif code == 4:
                    file = cursor.leb()
                elif code == 5:
                    column = cursor.leb()
                elif code == 9:
                    address += cursor.fixed(2)
                else:
                    for _ in range(self._operands[code]):
                        cursor.leb()
                at = cursor.at
        return rows


class LineTable:
    """Addresses are the file's own, before relocation. Paths are as the compiler recorded them."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._decoded: dict[int, list[Row]] = {}

    @property
    def size(self) -> int:
        section = self.elf.sections.get(".debug_line")
        return section.size if section else 0

    @property
    def data(self) -> bytes:
        return self.elf.data(".debug_line")

    @cached_property
    def build_folders(self) -> dict[int, str]:
        return build_folders(self.elf)

    @cached_property
    def _units(self) -> list[_Unit]:
        units: list[_Unit] = []
        with contextlib.suppress(*DAMAGE):
            while (offset := units[-1].end if units else 0) < len(self.data):
                units.append(_Unit(self, offset))
        return units

    def files(self) -> Iterator[str]:
        seen = {""}
        for unit in self._units:
            for file in unit.files:
                if file not in seen:
                    seen.add(file)
                    yield file

    def files_called(self, name: str) -> list[str]:
        needle = os.fsencode(name) + b"\0"
        if not any(self.elf.mentions(section, needle) for section in (".debug_line_str", ".debug_line")):
            return []
        return [file for file in self.files() if file == name or file.endswith("/" + name)]

    @cached_property
    def _index(self) -> tuple[list[int], list[int]]:
        """Each address that a line program sets, in order, and where it does so."""
        last = {match[1]: match.start() for match in _SET_ADDRESS.finditer(self.data)}
        pairs = sorted((int.from_bytes(address, "little"), at) for address, at in last.items())
        return [address for address, _ in pairs], [at for _, at in pairs]

    def _sequence(self, at: int) -> list[Row]:
        with contextlib.suppress(*DAMAGE):
            return self._decode(at)
        return []

    def _decode(self, at: int) -> list[Row]:
        unit = self._units[bisect.bisect(self._units, at, key=lambda unit: unit.offset) - 1]
        previous = self.data.rfind(_END_SEQUENCE, unit.program, at)
        while previous >= 0 and not _BEGINNING.match(self.data, previous + len(_END_SEQUENCE)):
            previous = self.data.rfind(_END_SEQUENCE, unit.program, previous + 2)
        start = unit.program if previous < 0 else previous + len(_END_SEQUENCE)
        if start not in self._decoded:
            self._decoded[start] = unit.sequence(start)
        return self._decoded[start]

    def sequences_naming(self, file: str) -> Iterator[list[Row]]:
        """The rows of the units that name a file, decoded only as far as they are asked for."""
        for unit in (unit for unit in self._units if file in unit.files):
            previous = None
            for match in _SET_ADDRESS.finditer(self.data, unit.program, unit.end):
                if (rows := self._sequence(match.start())) is not previous:
                    yield (previous := rows)

    def rows(self, span: range) -> list[Row]:
        """The rows in a range of addresses, in order."""
        addresses, places = self._index
        first = max(bisect.bisect(addresses, span.start) - 1, 0)
        sequences = map(self._sequence, places[first : bisect.bisect_left(addresses, span.stop)])
        found: list[Row] = []
        for rows in {id(rows): rows for rows in sequences}.values():
            found += rows[bisect.bisect(rows, (span.start,)) : bisect.bisect(rows, (span.stop,))]
        found.sort(key=lambda row: row.address)
        return found
