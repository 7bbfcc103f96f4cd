"""Where a file keeps the addresses of the functions that it imports."""

import struct

from dap_proxy.binary.elf import Elf
from dap_proxy.binary.symbols import occurrences

_SYMBOL = _RELOCATION = 24
# In a relocation, after the address and the type.
_SYMBOL_NUMBER = 12


def import_slots(elf: Elf, name: str) -> list[int]:
    """The function's entries in the global offset table, as the file's own addresses."""
    numbers = [
        at // _SYMBOL
        for offset in occurrences(elf.data(".dynstr"), name.encode() + b"\0")
        for at in occurrences(elf.data(".dynsym"), struct.pack("<I", offset))
        if at % _SYMBOL == 0
    ]
    return [
        struct.unpack_from("<Q", table, at - _SYMBOL_NUMBER)[0]
        for table in (elf.data(".rela.plt"), elf.data(".rela.dyn"))
        for number in numbers
        for at in occurrences(table, struct.pack("<I", number))
        if at % _RELOCATION == _SYMBOL_NUMBER
    ]


def imported_name(elf: Elf, slot: int) -> bytes | None:
    """The symbol whose address the loader puts into that entry."""
    for table in (elf.data(".rela.plt"), elf.data(".rela.dyn")):
        for at in occurrences(table, struct.pack("<Q", slot)):
            if at % _RELOCATION == 0:
                (number,) = struct.unpack_from("<I", table, at + _SYMBOL_NUMBER)
                return elf.string(".dynstr", *struct.unpack_from("<I", elf.data(".dynsym"), number * _SYMBOL))
    return None
