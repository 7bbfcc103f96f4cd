"""Whether a file is the one that a process has loaded, and a stand-in for one that is gone."""

import struct

from dap_proxy.binary.elf import (
    PAGE,
    PT_DYNAMIC,
    PT_GNU_EH_FRAME,
    PT_LOAD,
    PT_NOTE,
    BadElf,
    Elf,
    MemoryElf,
    Segment,
)
from dap_proxy.process.memory import Memory

_HEADER_BYTES, _SYMBOL_BYTES = 64, 24
_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_STRSZ, _DT_JMPREL = 2, 5, 6, 7, 8, 10, 23
_DT_HASH, _DT_GNU_HASH = 4, 0x6FFFFEF5
_PROGBITS, _STRTAB, _RELA, _DYNAMIC, _DYNSYM = 1, 3, 4, 6, 11
_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL_SECTION, _RESERVED_SECTIONS = 6, 0xFF00


def loaded_segments(elf: Elf) -> list[Segment]:
    if segments := [segment for segment in elf.segments if segment.kind == PT_LOAD]:
        return segments
    raise BadElf(f"{elf.path} has nothing to load.")


def is_loaded(memory: Memory, elf: Elf, bias: int) -> bool:
    """Compares the header, which has the file's size in effect, and the notes, which have its build id."""
    notes = [(each.address, each.file_size) for each in elf.segments if each.kind == PT_NOTE]
    parts = (
        (at, elf.read_loaded(at, size))
        for at, size in [(loaded_segments(elf)[0].address, _HEADER_BYTES), *notes]
    )
    return all(memory.read_some(bias + at, len(data)) == data for at, data in parts)


def _symbol_count(elf: Elf, tags: dict[int, int]) -> int:
    """Only the hash table tells where the symbol table ends: with the chain of its highest bucket."""

    def numbers(address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", elf.read_loaded(address, 4 * count))

    if _DT_HASH in tags:
        return numbers(tags[_DT_HASH], 2)[1]
    bucket_count, first, filter_words = numbers(tags[_DT_GNU_HASH], 3)
    buckets = tags[_DT_GNU_HASH] + 16 + 8 * filter_words
    last = max(numbers(buckets, bucket_count))
    while last and not numbers(buckets + 4 * (bucket_count + last - first), 1)[0] & 1:
        last += 1
    return max(last + 1, first)


def _sections(elf: Elf, bias: int) -> list[tuple[str, int, int, int, int]]:
    """The name, type, flags, address and size of those that the loader's own tables lead to."""
    segments = {segment.kind: segment for segment in elf.segments}
    dynamic = segments[PT_DYNAMIC]
    entries = struct.iter_unpack("<QQ", elf.read_loaded(dynamic.address, dynamic.file_size & -16))
    # The loader has moved the addresses among them.
    tags = {tag: value - bias if value >= bias else value for tag, value in entries}
    found = [
        (".dynstr", _STRTAB, _ALLOC, tags[_DT_STRTAB], tags[_DT_STRSZ]),
        (".dynsym", _DYNSYM, _ALLOC, tags[_DT_SYMTAB], _SYMBOL_BYTES * _symbol_count(elf, tags)),
        (".dynamic", _DYNAMIC, _ALLOC | _WRITE, dynamic.address, dynamic.file_size),
    ]
    for name, start, size in ((".rela.dyn", _DT_RELA, _DT_RELASZ), (".rela.plt", _DT_JMPREL, _DT_PLTRELSZ)):
        if start in tags:
            found.append((name, _RELA, _ALLOC, tags[start], tags[size]))
    if index := segments.get(PT_GNU_EH_FRAME):
        start = end = index.address + 4 + struct.unpack("<i", elf.read_loaded(index.address + 4, 4))[0]
        while size := int.from_bytes(elf.read_loaded(end, 4), "little"):
            end += 4 + size
        found.append((".eh_frame", _PROGBITS, _ALLOC, start, end - start))
    return found + [
        (".text", _PROGBITS, _ALLOC | _EXECUTE, it.address, it.file_size) for it in elf.segments if it.is_code
    ]


def _with_sections(image: bytearray, elf: Elf, bias: int) -> bytes:
    """Section headers are not loaded, and both our readers and the debuggers go by them."""
    segments, sections = loaded_segments(elf), _sections(elf, bias)

    def offset_of(address: int) -> int:
        segment = [each for each in segments if each.address <= address][-1]
        return address - segment.address + segment.offset

    names, headers = b"\0.shstrtab\0", [bytes(_SECTION.size)]
    for name, kind, flags, address, size in sections:
        link, entry = {_DYNSYM: (1, _SYMBOL_BYTES), _DYNAMIC: (1, 16), _RELA: (2, 24)}.get(kind, (0, 0))
        first_global = int(kind == _DYNSYM)
        headers.append(
            _SECTION.pack(
                len(names), kind, flags, address, offset_of(address), size, link, first_global, 1, entry
            )
        )
        names += name.encode() + b"\0"
    # Each symbol still has the number of a section of the original file.
    table, size = offset_of(sections[1][3]), sections[1][4]
    for at in range(table + _SYMBOL_SECTION, table + size, _SYMBOL_BYTES):
        if 0 < struct.unpack_from("<H", image, at)[0] < _RESERVED_SECTIONS:
            struct.pack_into("<H", image, at, len(sections))
    headers.append(_SECTION.pack(1, _STRTAB, 0, 0, len(image), len(names), 0, 0, 1, 0))
    image += names + bytes(-(len(image) + len(names)) % 8)
    struct.pack_into("<Q", image, 40, len(image))
    struct.pack_into("<HH", image, 60, len(headers), len(headers) - 1)
    return bytes(image + b"".join(headers))


def from_memory(memory: Memory, path: str, header: int) -> Elf:
    """What is loaded at an address: code, exported names and unwind tables, but no debug information.

    Raises BadElf.
    """
    try:
        segments = loaded_segments(Elf(path, memory.read_some(header, PAGE)))
        bias = header - segments[0].address
        image = bytearray(max(each.offset + each.file_size for each in segments))
        for each in segments:
            data = memory.read_some(bias + each.address, each.file_size)
            image[each.offset : each.offset + len(data)] = data
        return MemoryElf(path, _with_sections(image, Elf(path, bytes(image)), bias))
    except (LookupError, MemoryError, struct.error) as error:
        raise BadElf(f"{path} is damaged.") from error
