"""Where inlined calls begin, as gcc records it. Addresses are the file's own, before relocation."""

import bisect
import contextlib
from collections.abc import Collection, Iterator

from attrs import frozen

from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import Elf
from dap_proxy.binary.forms import DAMAGE, Abbreviation, abbreviations, read_number, unit_code, unit_header

_INLINED_SUBROUTINE = 0x1D
_SIBLING, _LOW_PC, _HIGH_PC, _DECLARATION, _ENTRY_PC, _RANGES = 0x01, 0x11, 0x12, 0x3C, 0x52, 0x55
_ABSTRACT_ORIGIN, _DECL_LINE, _SPECIFICATION = 0x31, 0x3B, 0x47
# The forms of a reference to an entry of the same unit.
_WITHIN_UNIT = (0x11, 0x12, 0x13, 0x14, 0x15)
_OFFSET_PAIR, _BASE_ADDRESS, _START_END, _START_LENGTH = 4, 5, 6, 7
_BASE_SELECTION = 2**64 - 1


@frozen
class InlinedCall:
    entry: int
    """0 if none is recorded. It need not lie in `code`, since a statement may have no instruction."""
    line: int
    """Where the function is declared. gcc marks a statement of that line at each copy of the entry."""
    code: list[range]

    def holds(self, address: int) -> bool:
        return any(address in span for span in self.code)


def _range_list(elf: Elf, offset: int, base: int) -> Iterator[range]:
    cursor = Cursor(elf.data(".debug_rnglists"), offset)
    while kind := cursor.fixed(1):
        if kind == _OFFSET_PAIR:
            yield range(base + cursor.leb(), base + cursor.leb())
        elif kind == _BASE_ADDRESS:
            base = cursor.fixed(8)
        elif kind in (_START_END, _START_LENGTH):
            start = cursor.fixed(8)
            yield range(start, cursor.fixed(8) if kind == _START_END else start + cursor.leb())
        else:
            return


def _dwarf4_range_list(elf: Elf, offset: int, base: int) -> Iterator[range]:
    cursor = Cursor(elf.data(".debug_ranges"), offset)
    while any(pair := (cursor.fixed(8), cursor.fixed(8))):
        if pair[0] == _BASE_SELECTION:
            base = pair[1]
        else:
            yield range(base + pair[0], base + pair[1])


def _inside(code: list[range], addresses: list[int]) -> list[int]:
    cut = bisect.bisect_left
    return [each for it in code for each in addresses[cut(addresses, it.start) : cut(addresses, it.stop)]]


class _Unit:
    def __init__(self, elf: Elf, offset: int) -> None:
        size, _ = Cursor(elf.part(".debug_info", offset, 12)).unit()
        self._elf, self._cursor = elf, Cursor(elf.part(".debug_info", offset, size))
        self._header = unit_header(self._cursor)
        self._kinds = {0: Abbreviation(0, {}, {}), **dict(abbreviations(elf, self._header))}

    def _entry(self, cursor: Cursor) -> tuple[Abbreviation, dict[int, int]]:
        kind, width = self._kinds[cursor.leb()], self._header.width
        return kind, kind.constants | {
            it: read_number(cursor, form, width) for it, form in kind.forms.items()
        }

    def _declared_line(self, kind: Abbreviation, values: dict[int, int]) -> int:
        """0 if that is in another unit, as after link-time optimisation."""
        for link in (_ABSTRACT_ORIGIN, _SPECIFICATION):
            if _DECL_LINE not in values and kind.forms.get(link) in _WITHIN_UNIT:
                kind, values = self._entry(Cursor(self._cursor.data, values[link]))
        return values.get(_DECL_LINE, 0)

    def calls(self, addresses: list[int]) -> Iterator[tuple[int, InlinedCall]]:
        """Each of the sorted addresses with each call that holds it or begins there, outer calls first."""
        if not any(_ENTRY_PC in kind.forms for kind in self._kinds.values()):
            return
        range_list = _range_list if self._header.version >= 5 else _dwarf4_range_list
        cursor, base = self._cursor, self._entry(self._cursor)[1].get(_LOW_PC, 0)
        while cursor.at < self._header.end:
            kind, values = self._entry(cursor)
            # Any other entry may hold a lambda, whose code lies outside that of the function around it.
            is_dead_end = _DECLARATION in values
            if kind.tag == _INLINED_SUBROUTINE:
                whole = range(low := values.get(_LOW_PC, 0), low + values.get(_HIGH_PC, 0))
                code = list(range_list(self._elf, values[_RANGES], base)) if _RANGES in values else [whole]
                entry = values.get(_ENTRY_PC, 0)
                inside = set(_inside([*code, range(entry, entry + 1)], addresses))
                yield from (
                    (it, InlinedCall(entry, self._declared_line(kind, values), code)) for it in inside
                )
                is_dead_end = not inside
            if is_dead_end:
                cursor.at = max(cursor.at, values.get(_SIBLING, 0))


def calls_around(elf: Elf, addresses: Collection[int]) -> dict[int, list[InlinedCall]]:
    """The calls that hold each address or begin there, outermost first. Split DWARF has none."""
    found: dict[int, list[InlinedCall]] = {address: [] for address in addresses}
    left = sorted(found)
    for offset, listed in unit_code(elf).items() if left else ():
        code = [range(start, start + size) for start, size in zip(listed[::2], listed[1::2], strict=True)]
        if own := set(_inside(code, left)):
            left = [address for address in left if address not in own]
            with contextlib.suppress(*DAMAGE):
                for address, call in _Unit(elf, offset).calls(sorted(own)):
                    found[address].append(call)
    return found
