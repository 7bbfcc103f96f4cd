"""The bases of a class with virtual functions, from the `std::type_info` records in a file.

They are read from the file because a library is not yet relocated when its breakpoints are bound.
"""

import struct

from dap_proxy.binary import rtti
from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import Elf
from dap_proxy.binary.symbols import Symbols, occurrences

_ENTRY = 24
_LONGEST_NAME = 4096


def _word(elf: Elf, address: int) -> int:
    return int.from_bytes(elf.read_loaded(address, 8), "little")


def _pointer(elf: Elf, address: int) -> tuple[int, bytes]:
    """Where a pointer will lead, which is 0 outside this file, and the symbol that it is relative to."""
    table = elf.data(".rela.dyn")
    for at in occurrences(table, struct.pack("<Q", address)):
        if at % _ENTRY == 0:
            number, addend = struct.unpack_from("<Iq", table, at + 12)
            name, section, value = struct.unpack_from("<I2xHQ", elf.data(".dynsym"), number * _ENTRY)
            return value + addend if section or not number else 0, Cursor(elf.data(".dynstr"), name).string()
    return _word(elf, address), b""


def ancestors(elf: Elf, symbols: Symbols, wanted: str) -> list[str]:
    """Nearest first. `wanted` may leave out namespaces."""
    reader = rtti.Records(
        elf.read_loaded,
        pointer=lambda address: _pointer(elf, address)[0],
        string=lambda address: elf.read_loaded(address, _LONGEST_NAME).partition(b"\0")[0],
        record_class=lambda record: _pointer(elf, record)[1],
    )
    records = symbols.type_infos(wanted)
    own = len(records)
    for record in records:
        records += [base for base, _ in reader.direct_bases(record) if base and base not in records]
    return [reader.name(record) for record in records[own:]]
