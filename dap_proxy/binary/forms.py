"""DWARF's compilation units: their headers, the forms of their attributes, and where their code lies."""

import os
from collections.abc import Iterator

from attrs import frozen

from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import BadElf, Elf

_STRING, _STRP, _LINE_STRP, _IMPLICIT = 0x08, 0x0E, 0x1F, 0x21
_FIXED = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x19: 0}
_FIXED |= {0x1E: 16, 0x20: 8, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4}
_FIXED |= {0x29: 1, 0x2A: 2, 0x2B: 3, 0x2C: 4}
_OFFSETS = {_STRP, _LINE_STRP, 0x10, 0x17, 0x1D, 0x1F20, 0x1F21}
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1, 0x09: 0, 0x18: 0}
_STMT_LIST, _COMP_DIR = 0x10, 0x1B
# What decoding a damaged section raises. The damaged part then counts as absent.
DAMAGE = (BadElf, LookupError, ValueError, ArithmeticError)


@frozen
class UnitHeader:
    end: int
    width: int
    """The size of an offset."""
    version: int
    abbreviations: int


@frozen
class Abbreviation:
    tag: int
    forms: dict[int, int]
    """Of the attributes that each entry holds, in their order."""
    constants: dict[int, int]


def read_form(elf: Elf, cursor: Cursor, form: int, width: int) -> int | str:
    if form == _STRING:
        return os.fsdecode(cursor.string())
    if form in (_STRP, _LINE_STRP):
        strings = elf.data(".debug_str" if form == _STRP else ".debug_line_str")
        return os.fsdecode(Cursor(strings, cursor.fixed(width)).string())
    return read_number(cursor, form, width)


def read_number(cursor: Cursor, form: int, width: int) -> int:
    """For a string in a table that is its offset, and for other strings and blocks their length."""
    if form in _FIXED or form in _OFFSETS:
        return cursor.fixed(_FIXED.get(form, width))
    if form == _STRING:
        return len(cursor.string())
    if form in _BLOCKS:
        return len(cursor.take(cursor.fixed(_BLOCKS[form]) if _BLOCKS[form] else cursor.leb()))
    return cursor.leb()


def unit_header(cursor: Cursor) -> UnitHeader:
    end, width = cursor.unit()
    version = cursor.fixed(2)
    if version >= 5:
        is_skeleton = cursor.take(2)[0] == 4
        table = cursor.fixed(width)
        cursor.take(8 * is_skeleton)
    else:
        table = cursor.fixed(width)
        cursor.take(1)
    return UnitHeader(end, width, version, table)


def abbreviations(elf: Elf, unit: UnitHeader) -> Iterator[tuple[int, Abbreviation]]:
    """Each kind of entry that a unit may have, with its code."""
    cursor = Cursor(elf.data(".debug_abbrev"), unit.abbreviations)
    while code := cursor.leb():
        kind = Abbreviation(cursor.leb(), {}, {})
        cursor.take(1)
        while any(pair := (cursor.leb(), cursor.leb())):
            attribute, form = pair
            if form == _IMPLICIT:
                kind.constants[attribute] = cursor.leb(signed=True)
            else:
                kind.forms[attribute] = form
        yield code, kind


def unit_code(elf: Elf) -> dict[int, memoryview]:
    """For each unit's offset, the start and the size of each stretch of its code, in turn.

    Every unit that has a copy of an inline function lists the address of the first one's.
    """
    cursor, listed = Cursor(elf.data(".debug_aranges")), {}
    while cursor.at < len(cursor.data):
        start, (end, _) = cursor.at, cursor.unit()
        unit = int.from_bytes(cursor.take(6)[2:], "little")
        pairs = memoryview(cursor.data)[start + 16 : end]
        listed[unit] = pairs[: len(pairs) & ~15].cast("Q")
        cursor.at = end
    return listed


def build_folders(elf: Elf) -> dict[int, str]:
    """The compiler's working folder for each line table, which tables before DWARF 5 do not hold."""
    folders = {}
    info = Cursor(elf.data(".debug_info"))
    while info.at < len(info.data):
        unit, wanted = unit_header(info), info.leb()
        forms = next((kind.forms for code, kind in abbreviations(elf, unit) if code == wanted), {})
        values = {attribute: read_form(elf, info, form, unit.width) for attribute, form in forms.items()}
        lines, folder = values.get(_STMT_LIST), values.get(_COMP_DIR)
        if isinstance(lines, int) and isinstance(folder, str):
            folders[lines] = folder
        info.at = unit.end
    return folders
