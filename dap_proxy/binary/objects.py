"""The object files that a JIT compiler publishes, made into what a linker would have left."""

import struct

from dap_proxy.arch import cpu
from dap_proxy.binary.elf import PT_LOAD, BadElf

_RELOCATABLE, _SHARED = 1, 3
_SYMTAB, _RELA, _NOBITS = 2, 4, 8
_WRITABLE, _ALLOCATED, _EXECUTABLE = 1, 2, 4
_SECTION, _SYMBOL, _RELOCATION = (
    struct.Struct("<IIQQQQIIQQ"),
    struct.Struct("<IBBHQQ"),
    struct.Struct("<QIIq"),
)
_SEGMENT = struct.Struct("<IIQQQQQQ")


def linked(image: bytes) -> bytes:
    """The compiler has filled in each section's address, and left symbols and relocations as they were."""
    try:
        is_object = struct.unpack_from("<H", image, 16)[0] == _RELOCATABLE
        return bytes(_link(bytearray(image))) if is_object else image
    except (struct.error, IndexError) as error:
        raise BadElf("A JIT compiler's object file is damaged.") from error


def _link(data: bytearray) -> bytearray:
    (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    sections = [_SECTION.unpack_from(data, table + index * _SECTION.size) for index in range(count)]
    values: list[int] = []
    for _, kind, _, _, offset, size, *_ in sections:
        for at in range(offset, offset + size, _SYMBOL.size) if kind == _SYMTAB else ():
            *_, section, value, _ = _SYMBOL.unpack_from(data, at)
            values.append(value + (sections[section][3] if section < count else 0))
            struct.pack_into("<Q", data, at + 8, values[-1])
    segments = []
    for index, (_, kind, flags, address, offset, size, _, patched, *_) in enumerate(sections):
        if kind == _RELA:
            _, _, _, base, start, length, *_ = sections[patched]
            for at, method, symbol, addend in _RELOCATION.iter_unpack(bytes(data[offset : offset + size])):
                width, is_relative = cpu.RELOCATIONS.get(method, (0, False))
                value = values[symbol] + addend - (base + at) * is_relative
                if at + width <= length:
                    data[start + at : start + at + width] = (value % 256**width).to_bytes(width, "little")
            # A debugger must not apply them again.
            struct.pack_into("<I", data, table + index * _SECTION.size + 4, 0)
        elif flags & _ALLOCATED and address and size:
            access = 4 | 2 * bool(flags & _WRITABLE) | bool(flags & _EXECUTABLE)
            stored = size * (kind != _NOBITS)
            segments.append(
                (address, _SEGMENT.pack(PT_LOAD, access, offset, address, address, stored, size, 1))
            )
    data += bytes(-len(data) % 8)
    struct.pack_into("<H", data, 16, _SHARED)
    struct.pack_into("<Q", data, 32, len(data))
    struct.pack_into("<HH", data, 54, _SEGMENT.size, len(segments))
    return data + b"".join(header for _, header in sorted(segments))
