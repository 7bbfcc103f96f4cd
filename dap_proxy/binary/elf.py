"""The container: an ELF file's segments, sections and notes."""

import os
import re
import struct
import weakref
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property

from attrs import frozen

from dap_proxy import syscalls
from dap_proxy.arch import cpu
from dap_proxy.binary.cursor import Cursor
from dap_proxy.errors import UserError

PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_PHDR, PT_GNU_EH_FRAME = 1, 2, 4, 6, 0x6474E550
PAGE = os.sysconf("SC_PAGE_SIZE")
SYSTEM_DEBUG_FOLDER = "/usr/lib/debug"
_NOBITS, _COMPRESSED = 8, 0x800
_ZLIB, _ZSTD = 1, 2
_COPIED_BYTES, _LONGEST_READ = 16 << 20, 1 << 30
_MOST_UNPACKED_BYTES = 1 << 33


class BadElf(UserError):
    pass


@frozen
class Segment:
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int

    @property
    def is_code(self) -> bool:
        return self.kind == PT_LOAD and bool(self.flags & 1)


@frozen
class Section:
    flags: int
    address: int
    offset: int
    size: int

    @property
    def is_compressed(self) -> bool:
        return bool(self.flags & _COMPRESSED)


def _unzstd(data: bytes, size: int) -> bytes:
    import ctypes

    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.restype = ctypes.c_size_t
    buffer = ctypes.create_string_buffer(size)
    return (
        buffer.raw
        if decompress(buffer, ctypes.c_size_t(size), data, ctypes.c_size_t(len(data))) == size
        else b""
    )


def _unpack(data: bytes) -> bytes:
    """Empty if the data is damaged, or this machine cannot unpack it."""
    try:
        if data.startswith(b"ZLIB"):
            return zlib.decompress(data[12:])
        method, _, size = struct.unpack_from("<IIQ", data)
        if method == _ZSTD and size < _MOST_UNPACKED_BYTES:
            return _unzstd(data[24:], size)
        return zlib.decompress(data[24:]) if method == _ZLIB else b""
    except (OSError, MemoryError, struct.error, zlib.error):
        return b""


class Elf:
    """Reads with pread, not mmap: a library may be rebuilt in place while it is being debugged."""

    def __init__(self, path: str, image: bytes | None = None, debug_folders: Sequence[str] = ()) -> None:
        """With `image`, the path is only a name. Separate debug files are also sought in `debug_folders`."""
        self.path = path
        self._image = image
        self._debug_folders = debug_folders
        if image is None:
            self._fd = os.open(path, os.O_RDONLY)
            self._close = weakref.finalize(self, os.close, self._fd)
            self.stat = os.fstat(self._fd)
        else:
            self.stat = os.stat_result((0, 0, 0, 0, 0, 0, len(image), 0, 0, 0))
        self._kept: dict[str, bytes] = {}
        header = self.read(0, 64)
        if len(header) < 64 or header[:5] != b"\x7fELF\x02" or header[18] != cpu.ELF_MACHINE:
            raise BadElf(f"{path} is not an {cpu.NAME} ELF file.")
        self.entry, phoff, self._shoff, _, _, _, phnum, _, self._shnum, self._names = struct.unpack_from(
            "<QQQIHHHHHH", header, 24
        )
        self.segments = [
            Segment(kind, flags, offset, address, file_size, size)
            for kind, flags, offset, address, _, file_size, size, _ in self._table("<IIQQQQQQ", phoff, phnum)
        ]

    def close(self) -> None:
        """Frees the descriptor without waiting for a collection. From then on the file reads as empty."""
        if self._image is None:
            self._image = b""
            self._close()
            self.__dict__.get("debug_file", self).close()

    @property
    def is_replaced(self) -> bool:
        """Whether a build has put another file at its path, or none."""
        try:
            return not os.path.samestat(os.stat(self.path), self.stat)
        except OSError:
            return os.path.isabs(self.path)

    @property
    def true_path(self) -> str:
        """Where another process finds this very file."""
        if re.match(r"/proc/\d+/root/", self.path):
            # gdb resolves the links in a path, and would come to our own file of that name.
            return self._copy
        return f"/proc/{os.getpid()}/fd/{self._fd}" if self.is_replaced else self.path

    @cached_property
    def _copy(self) -> str:
        fd = syscalls.memfd_create("elf")
        weakref.finalize(self, os.close, fd)
        with open(fd, "wb", closefd=False) as file:
            for offset in range(0, self.stat.st_size, _COPIED_BYTES):
                file.write(self.read(offset, _COPIED_BYTES))
        return f"/proc/{os.getpid()}/fd/{fd}"

    def read(self, offset: int, size: int) -> bytes:
        if self._image is not None:
            return self._image[offset : offset + max(0, size)]
        end = min(offset + size, self.stat.st_size)
        # One call reads at most 2 GB.
        starts = range(offset, end, _LONGEST_READ)
        return b"".join([os.pread(self._fd, min(_LONGEST_READ, end - at), at) for at in starts])

    def read_loaded(self, address: int, size: int) -> bytes:
        """What the file puts at an address, up to the end of that segment."""
        for segment in self.segments:
            into = address - segment.address
            if segment.kind == PT_LOAD and 0 <= into < segment.file_size:
                return self.read(segment.offset + into, min(size, segment.file_size - into))
        return b""

    def _table(self, layout: str, offset: int, count: int) -> list[tuple[int, ...]]:
        size = struct.calcsize(layout)
        data = self.read(offset, size * count)
        return list(struct.iter_unpack(layout, data[: len(data) // size * size]))

    @cached_property
    def sections(self) -> dict[str, Section]:
        headers = self._table("<IIQQQQIIQQ", self._shoff, self._shnum)
        if self._names >= len(headers):
            return {}
        names = self.read(*headers[self._names][4:6])
        found = {}
        for at, kind, flags, address, offset, size, *_ in headers:
            if kind != _NOBITS and size:
                name = os.fsdecode(names[at : names.find(0, at)])
                # Older toolchains mark a packed section by its name.
                if name.startswith(".zdebug_"):
                    name, flags = "." + name[2:], flags | _COMPRESSED
                found[name] = Section(flags, address, offset, size)
        return found

    def _contents(self, name: str) -> bytes:
        section = self.sections.get(name)
        if section is None:
            return b""
        data = self.read(section.offset, section.size)
        if section.flags & _COMPRESSED:
            # Unpacking is too slow to repeat.
            data = self._kept[name] = _unpack(data)
        return data

    def data(self, name: str) -> bytes:
        """A section's contents, kept for the next use. Empty if absent or unreadable."""
        if name not in self._kept:
            self._kept[name] = self._contents(name)
        return self._kept[name]

    def part(self, name: str, offset: int, size: int) -> bytes:
        """Some of a section, without reading the rest unless it is packed."""
        section = self.sections.get(name)
        if section and not section.is_compressed and name not in self._kept:
            return self.read(section.offset + offset, max(0, min(size, section.size - offset)))
        return self.data(name)[offset : offset + size]

    def string(self, name: str, offset: int) -> bytes:
        """One entry of a string table."""
        text, end, _ = self.part(name, offset, PAGE).partition(b"\0")
        return text if end else Cursor(self.data(name), offset).string()

    def mentions(self, name: str, *texts: bytes) -> bool:
        """Whether a section holds any of these. Unlike `data`, this keeps only packed sections in memory."""
        data = self._kept[name] if name in self._kept else self._contents(name)
        return any(text in data for text in texts)

    def is_readable(self, name: str) -> bool:
        section = self.sections.get(name)
        return bool(section and (not section.flags & _COMPRESSED or self.data(name)))

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        for segment in self.segments:
            if segment.kind == PT_NOTE:
                cursor = Cursor(self.read(segment.offset, segment.file_size))
                while cursor.at + 12 <= len(cursor.data):
                    name_size, size, kind = struct.unpack("<III", cursor.take(12))
                    name = cursor.take(name_size + 3 & ~3).rstrip(b"\0")
                    yield name, kind, cursor.take(size + 3 & ~3)[:size]

    @cached_property
    def build_id(self) -> str:
        return next((body.hex() for name, kind, body in self.notes() if (name, kind) == (b"GNU", 3)), "")

    @property
    def debug_link(self) -> str:
        """The name of the separate debug file, if the build has recorded one."""
        return os.fsdecode(self.data(".gnu_debuglink").partition(b"\0")[0])

    @property
    def debug_name(self) -> str:
        """Where its debug file is, in a folder of such files."""
        return f".build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug"

    @cached_property
    def packed_symbols(self) -> "Elf | None":
        """The table of unexported functions that Fedora and its relatives leave in a stripped file."""
        if ".gnu_debugdata" not in self.sections:
            return None
        import lzma

        try:
            image = lzma.LZMADecompressor().decompress(self._contents(".gnu_debugdata"), _MOST_UNPACKED_BYTES)
            return Elf(self.path, image)
        except (lzma.LZMAError, BadElf):
            return None

    @cached_property
    def debug_file(self) -> "Elf":
        """The file that holds the debug information: a separate one if there is any, else this one."""
        if ".debug_line" in self.sections:
            return self
        roots = [*self._debug_folders, SYSTEM_DEBUG_FOLDER]
        candidates = [f"{root}/{self.debug_name}" for root in roots]
        if link := self.debug_link:
            folder = os.path.dirname(self.path)
            folders = [folder, f"{folder}/.debug", *(root + folder for root in roots)]
            candidates += [f"{at}/{link}" for at in folders]
        for path in candidates:
            try:
                other = Elf(path)
            except (OSError, BadElf):
                continue
            if ".debug_line" in other.sections and self._is_described_by(other):
                return other
        return self

    def _is_described_by(self, other: "Elf") -> bool:
        if self.build_id or other.build_id:
            return other.build_id == self.build_id
        checksum = zlib.crc32(other.read(0, other.stat.st_size))
        return self.data(".gnu_debuglink").endswith(struct.pack("<I", checksum))


class MemoryElf(Elf):
    """An image that a debugger has to read too. It gets a descriptor only then, as there may be thousands."""

    @property
    def true_path(self) -> str:
        return self._copy
