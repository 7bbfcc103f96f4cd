"""A gdb index with no names, only each compilation unit's addresses.

With it gdb reads a unit when it first meets an address in it, instead of scanning all units at the start.
"""

import itertools
import struct

from dap_proxy.binary.elf import Elf
from dap_proxy.binary.forms import unit_code

_VERSION = 8
# gdb rejects an index whose hash table has no slots.
_EMPTY_NAMES = bytes(8 * 1024)


def is_one_unit(elf: Elf) -> bool:
    info = elf.sections.get(".debug_info")
    return info is not None and int.from_bytes(elf.read(info.offset, 4), "little") + 4 == info.size


def address_index(elf: Elf) -> bytes | None:
    """None where gdb is quick by itself, or the file lacks what this is made from."""
    info, text = elf.sections.get(".debug_info"), elf.sections.get(".text")
    has_index = {".gdb_index", ".debug_names", ".debug_types", ".gnu_debugaltlink"} & elf.sections.keys()
    if not info or not text or has_index or info.is_compressed or not elf.build_id:
        return None
    units: dict[int, int] = {}
    offset = 0
    while offset < info.size:
        length, version, unit_type = struct.unpack("<IHB", elf.read(info.offset + offset, 7))
        if length == 0xFFFFFFFF or (version >= 5 and unit_type != 1):
            return None
        units[offset] = length + 4
        offset += length + 4
    owners = _owners(unit_code(elf), list(units))
    if not owners:
        return None
    runs = [(next(addresses), unit) for unit, addresses in itertools.groupby(sorted(owners), owners.get)]
    ends = [start for start, _ in runs[1:]] + [text.address + text.size]
    unit_list = b"".join(struct.pack("<QQ", *unit) for unit in units.items())
    areas = b"".join(
        struct.pack("<QQI", start, end, unit) for (start, unit), end in zip(runs, ends, strict=False)
    )
    places = itertools.accumulate([24, len(unit_list), 0, len(areas), len(_EMPTY_NAMES)])
    return struct.pack("<6I", _VERSION, *places) + unit_list + areas + _EMPTY_NAMES + bytes(8)


def first_address(index: bytes) -> int:
    return int(struct.unpack_from("<Q", index, struct.unpack_from("<I", index, 12)[0])[0])


def _owners(listed: dict[int, memoryview], units: list[int]) -> dict[int, int] | None:
    """The first unit that lists each start of code. None unless every unit is listed, as gcc lists them."""
    if listed.keys() != set(units):
        return None
    owners: dict[int, int] = {}
    for index, unit in reversed(list(enumerate(units))):
        owners.update(zip(listed[unit][::2], itertools.repeat(index)))
    owners.pop(0, None)
    return owners
