"""Questions to a file's symbol tables, answered by searching their bytes instead of parsing each entry."""

import itertools
import re
import struct
from collections.abc import Iterator
from functools import cached_property

from dap_proxy.binary import cache, names
from dap_proxy.binary.cursor import Cursor
from dap_proxy.binary.elf import Elf

_ENTRY = 24
# Indexing a table by address takes about as long as so many searches of it.
_MOST_SEARCHES = 24
# A symbol, and the suffix that marks a compiler's copy of it. Rust's older mangling has dots of its own.
_CLONE = re.compile(rb"(.*17h[0-9a-f]{16}E|[^.]*)\.?(.*)", re.DOTALL)
_IS_FUNCTION = bytes(info & 15 == 2 for info in range(256))


def occurrences(data: bytes, needle: bytes) -> Iterator[int]:
    at = data.find(needle)
    while at >= 0:
        yield at
        at = data.find(needle, at + 1)


class _JoinedTables:
    """The exported symbols and the packed ones as one table, since each table leaves out the other's."""

    def __init__(self, elf: Elf, packed: Elf) -> None:
        strings, table = packed.data(".strtab"), bytearray(elf.data(".dynsym"))
        for at in range(0, len(table) - _ENTRY + 1, _ENTRY):
            struct.pack_into("<I", table, at, struct.unpack_from("<I", table, at)[0] + len(strings))
        self._sections = {".symtab": packed.data(".symtab") + table, ".strtab": strings + elf.data(".dynstr")}

    def data(self, name: str) -> bytes:
        return self._sections[name]

    def mentions(self, name: str, *texts: bytes) -> bool:
        return any(text in self._sections[name] for text in texts)


class Symbols:
    """Addresses are the file's own, before relocation."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._exports: dict[str, int | None] = {}
        self._locals: dict[str, int | None] = {}
        self._lookups = 0

    @cached_property
    def _fullest(self) -> tuple[Elf | _JoinedTables, str, str]:
        for elf in (self._elf, self._elf.debug_file):
            if ".symtab" in elf.sections:
                return elf, ".symtab", ".strtab"
        if packed := self._elf.packed_symbols:
            return _JoinedTables(self._elf, packed), ".symtab", ".strtab"
        return self._elf, ".dynsym", ".dynstr"

    @property
    def stripped(self) -> bool:
        return self._fullest[1] == ".dynsym"

    def exported(self, name: str) -> int | None:
        if name not in self._exports:
            is_hashed = ".gnu.hash" in self._elf.sections and ".dynsym" in self._elf.sections
            self._exports[name] = (
                self._hashed(name) if is_hashed else self._find(name, self._elf, ".dynsym", ".dynstr")
            )
        return self._exports[name]

    def _hashed(self, name: str) -> int | None:
        """As the loader looks a name up. Searching PyTorch's names instead would take milliseconds."""
        elf, text, code = self._elf, name.encode(), 5381
        for byte in text:
            code = code * 33 + byte & 0xFFFFFFFF
        table, symbols = elf.sections[".gnu.hash"], elf.sections[".dynsym"]

        def word(index: int) -> int:
            return int.from_bytes(elf.read(table.offset + 4 * index, 4), "little")

        # The header, a Bloom filter of 64-bit words, the buckets, and a hash for each symbol from `first`.
        count, first, buckets = word(0), word(1), 4 + 2 * word(2)
        start = word(buckets + code % count) if count else 0
        for index in range(start, symbols.size // _ENTRY) if start >= max(first, 1) else ():
            entry = word(buckets + count + index - first)
            if entry | 1 == code | 1:
                offset, section, value = struct.unpack(
                    "<I2xHQ", elf.read(symbols.offset + _ENTRY * index, 16)
                )
                if section and elf.string(".dynstr", offset) == text:
                    return int(value)
            if entry & 1:
                break
        return None

    def defined(self, name: str) -> int | None:
        """Like `exported`, but finds local symbols too."""
        if name not in self._locals:
            self._locals[name] = self.exported(name) or self._local(name)
        return self._locals[name]

    def _local(self, name: str) -> int | None:
        is_large = self._elf.stat.st_size > cache.LARGE_FILE
        found: list[int | None] | None = cache.recall(self._elf, ["defined", name]) if is_large else None
        if found is None:
            found = [self._find(name, *self._fullest)]
            if is_large:
                cache.remember(self._elf, ["defined", name], found)
        return found[0]

    def every_version(self, name: str) -> set[int]:
        """A versioned library may export a name several times."""
        return set(self._definitions(name, self._elf, ".dynsym", ".dynstr"))

    def _find(self, name: str, elf: Elf | _JoinedTables, table: str, strings: str) -> int | None:
        return next(self._definitions(name, elf, table, strings), None)

    @staticmethod
    def _definitions(name: str, elf: Elf | _JoinedTables, table: str, strings: str) -> Iterator[int]:
        needle = name.encode() + b"\0"
        if not elf.mentions(strings, needle):
            return
        for offset in occurrences(elf.data(strings), needle):
            for at in occurrences(elf.data(table), struct.pack("<I", offset)):
                if at % _ENTRY == 0:
                    section, value = struct.unpack_from("<HQ", elf.data(table), at + 6)
                    if section:
                        yield int(value)

    @cached_property
    def _functions(self) -> tuple[list[int], list[int]]:
        """The name offsets and the addresses of all functions."""
        elf, table, _ = self._fullest
        data = elf.data(table)
        view, wanted = memoryview(data), data[4::_ENTRY].translate(_IS_FUNCTION)
        return (
            list(itertools.compress(view.cast("I")[::6], wanted)),
            list(itertools.compress(view.cast("Q")[1::3], wanted)),
        )

    @cached_property
    def _by_address(self) -> dict[int, int]:
        offsets, addresses = self._functions
        return dict(zip(addresses, offsets, strict=True))

    def name_at(self, start: int) -> str | None:
        """The demangled name of the function that starts at an address."""
        elf, table, strings = self._fullest
        self._lookups += 1
        if self._lookups > _MOST_SEARCHES or not isinstance(elf, Elf):
            offset = self._by_address.get(start)
            return None if offset is None else names.demangle(Cursor(elf.data(strings), offset).string())
        data, needle = elf.data(table), struct.pack("<Q", start)
        at = data.rfind(needle)
        while at >= 0 and not (at % _ENTRY == 8 and _IS_FUNCTION[data[at - 4]]):
            at = data.rfind(needle, 0, at + 7)
        return (
            None if at < 0 else names.demangle(elf.string(strings, struct.unpack_from("<I", data, at - 8)[0]))
        )

    def has_text(self, text: bytes) -> bool:
        elf, _, strings = self._fullest
        return elf.mentions(strings, text)

    def has_word(self, word: str) -> bool:
        """Whether a symbol has this name, or has it as one of the parts of its name."""
        elf, _, strings = self._fullest
        return any(elf.mentions(strings, needle.encode()) for needle in (f"\0{word}\0", f"{len(word)}{word}"))

    def functions_named(self, wanted: str) -> list[int]:
        elf, _, section = self._fullest
        words = [word.encode() for word in names.words(wanted)]
        word = max(words, key=len)
        if not elf.mentions(section, word):
            return []
        strings = elf.data(section)
        offsets = {*occurrences(strings, word + b"\0"), *occurrences(strings, word + b".")}
        # Rust writes the second for a name that starts with an underscore, and the third for a type.
        needles = b"%d%s" % (len(word), word), b"%d_%s" % (len(word), word), b"..%s$" % word
        for at in (at for needle in needles for at in occurrences(strings, needle)):
            # The linker may have stored a name as the tail of a longer one.
            start = strings.rfind(0, 0, at) + 1
            offsets.add(start)
            offsets.update(start + inner for inner in occurrences(strings[start:at], b"_Z"))
        found: dict[bytes, dict[bytes, list[int]]] = {}
        for offset, address in zip(*self._functions, strict=True) if offsets else ():
            if offset in offsets and address:
                symbol, clone = _CLONE.findall(Cursor(strings, offset).string())[0]
                if b"cold" not in clone and all(word in symbol for word in words):
                    name = names.demangle(symbol)
                    if names.is_named(name, wanted) and "thunk to " not in name:
                        found.setdefault(symbol, {}).setdefault(clone, []).append(address)
        # A split-off part is entered from the function's own start, if that has survived.
        return sorted(
            {
                address
                for clones in found.values()
                for clone, addresses in clones.items()
                for address in addresses
                if b"part" not in clone or b"" not in clones
            }
        )

    def module_procedures(self, wanted: str) -> list[int]:
        """gfortran calls a procedure in a module `__module_MOD_procedure`."""
        elf, _, section = self._fullest
        module, _, procedure = wanted.rpartition("::")
        end = f"{module and '__'}{module}_MOD_{procedure}\0".encode(errors="replace")
        strings = elf.data(section) if elf.mentions(section, end) else b""
        offsets = {strings.rfind(0, 0, at) + 1 for at in occurrences(strings, end)}
        return (
            [address for at, address in zip(*self._functions, strict=True) if at in offsets]
            if offsets
            else []
        )

    def type_infos(self, wanted: str) -> list[int]:
        """The addresses of the `std::type_info` of each class that this name may mean."""
        elf, _, section = self._fullest
        word = names.words(wanted)[-1].encode()
        ends = [b"%d%s%s\0" % (len(word), word, end) for end in (b"", b"E")]
        strings = elf.data(section) if any(elf.mentions(section, end) for end in ends) else b""
        symbols = {
            Cursor(strings, strings.rfind(0, 0, at) + 1).string()
            for end in ends
            for at in occurrences(strings, end)
        }
        return [
            address
            for symbol in sorted(symbols)
            if symbol.startswith(b"_ZTI") and names.is_named(names.demangle_type(symbol[4:]), wanted)
            if (address := self.defined(symbol.decode(errors="replace")))
        ]

    def cold_part(self, start: int) -> int | None:
        """Where the compiler put the rarely run part of a function, such as its catch handlers."""
        offset = self._by_address.get(start)
        elf, _, strings = self._fullest
        if offset is None:
            return None
        name = Cursor(elf.data(strings), offset).string().decode(errors="replace")
        return self.defined(name.removesuffix(".cold") if name.endswith(".cold") else name + ".cold")
