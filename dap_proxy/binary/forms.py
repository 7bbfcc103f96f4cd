"""DWARF attribute values, and the one attribute that line tables need from a compilation unit."""

import os

from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import Elf

_STRING, _STRP, _LINE_STRP, _IMPLICIT = 0x08, 0x0E, 0x1F, 0x21
_FIXED = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x19: 0}
_FIXED |= {0x1E: 16, 0x20: 8, _IMPLICIT: 0, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4}
_FIXED |= {0x29: 1, 0x2A: 2, 0x2B: 3, 0x2C: 4}
_OFFSETS = {0x10, 0x17, 0x1D, 0x1F20, 0x1F21}
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1, 0x09: 0, 0x18: 0}
_STMT_LIST, _COMP_DIR = 0x10, 0x1B


def read_form(elf: Elf, cursor: Cursor, form: int, width: int) -> int | str:
    if form == _STRING:
        return os.fsdecode(cursor.string())
    if form in (_STRP, _LINE_STRP):
        strings = elf.data(".debug_str" if form == _STRP else ".debug_line_str")
        return os.fsdecode(Cursor(strings, cursor.fixed(width)).string())
    if form in _BLOCKS:
        return len(cursor.take(cursor.fixed(_BLOCKS[form]) if _BLOCKS[form] else cursor.leb()))
    if form in _FIXED or form in _OFFSETS:
        return cursor.fixed(_FIXED.get(form, width))
    return cursor.leb()


def build_folders(elf: Elf) -> dict[int, str]:
    """The compiler's working folder for each line table, which tables before DWARF 5 do not hold."""
    folders = {}
    info = Cursor(elf.data(".debug_info"))
    while info.at < len(info.data):
        end, width = info.unit()
        if info.fixed(2) >= 5:
            is_skeleton = info.take(2)[0] == 4
            table = info.fixed(width)
            info.take(8 * is_skeleton)
        else:
            table = info.fixed(width)
            info.take(1)
        values = {
            attribute: read_form(elf, info, form, width)
            for attribute, form in _abbreviation(Cursor(elf.data(".debug_abbrev"), table), info.leb())
        }
        lines, folder = values.get(_STMT_LIST), values.get(_COMP_DIR)
        if isinstance(lines, int) and isinstance(folder, str):
            folders[lines] = folder
        info.at = end
    return folders


def _abbreviation(cursor: Cursor, wanted: int) -> list[tuple[int, int]]:
    while code := cursor.leb():
        cursor.leb()
        cursor.take(1)
        attributes = []
        while (pair := (cursor.leb(), cursor.leb())) != (0, 0):
            attributes.append(pair)
            if pair[1] == _IMPLICIT:
                cursor.leb()
        if code == wanted:
            return attributes
    return []
