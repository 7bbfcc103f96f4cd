"""A dead process, from its core file."""

import bisect
import os
import struct

from dap_proxy.binary.elf import PAGE, PT_LOAD, BadElf, Elf
from dap_proxy.errors import UserError
from dap_proxy.process.process import Mapping, Process

_PRSTATUS, _PRPSINFO, _AUXV, _FILE, _SIGINFO = 1, 3, 6, 0x46494C45, 0x53494749


class CoreFile(Process):
    def __init__(self, path: str) -> None:
        try:
            self._elf = Elf(path)
        except (OSError, BadElf) as error:
            raise UserError(f'"coreDumpPath" must name an uncompressed core file: {error}') from error
        notes = [(kind, body) for name, kind, body in self._elf.notes() if name == b"CORE"]
        self._notes = dict(notes)
        if not {_PRSTATUS, _PRPSINFO, _AUXV, _FILE} <= self._notes.keys():
            raise UserError(f'{path} is not a core file, or is cut short. Check "coreDumpPath".')
        statuses = [struct.unpack_from("<12xH18xi", body) for kind, body in notes if kind == _PRSTATUS]
        self._threads = [tid for _, tid in statuses]
        # The kernel writes the thread that took the signal first.
        self.signal: int = statuses[0][0]
        details = next((body for kind, body in notes if kind == _SIGINFO), bytes(24))
        # `si_code` and `si_addr`.
        self.signal_details: tuple[int, int] = struct.unpack_from("<8xi4xQ", details)
        self.pid = struct.unpack_from("<i", self._notes[_PRPSINFO], 24)[0]
        self._segments = sorted(
            (s for s in self._elf.segments if s.kind == PT_LOAD and s.file_size), key=lambda s: s.address
        )
        size = max((segment.offset + segment.file_size for segment in self._segments), default=0)
        self.missing_bytes = max(size - self._elf.stat.st_size, 0)
        count, page = struct.unpack_from("<QQ", self._notes[_FILE])
        table, paths = self._notes[_FILE][16 : 16 + 24 * count], self._notes[_FILE][16 + 24 * count :]
        self._files = [
            (Mapping(range(low, high), os.fsdecode(name)), offset * page)
            for (low, high, offset), name in zip(
                struct.iter_unpack("<QQQ", table), paths.split(b"\0"), strict=False
            )
        ]

    def read_some(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size and (piece := self._piece(address + len(data), size - len(data))):
            data += piece
        return data

    def _piece(self, address: int, size: int) -> bytes:
        index = bisect.bisect(self._segments, address, key=lambda segment: segment.address) - 1
        if index >= 0 and (into := address - self._segments[index].address) < self._segments[index].file_size:
            segment = self._segments[index]
            return self._elf.read(segment.offset + into, min(size, segment.file_size - into))
        # Pages that a file backs and the process never wrote are left out of a core.
        for mapping, offset in self._files:
            if address in mapping.span and os.path.isfile(mapping.path):
                with open(mapping.path, "rb") as file:
                    file.seek(offset + address - mapping.span.start)
                    return file.read(min(size, mapping.span.stop - address))
        return b""

    def differs_from(self, file: Elf, address: int) -> bool:
        """Whether another build of a file was loaded there. A core has the first page, with the build id."""
        build_id, page = bytes.fromhex(file.build_id), self.read_some(address, PAGE)
        return bool(page) and build_id in file.read(0, PAGE) and build_id not in page

    def threads(self) -> list[int]:
        return self._threads

    def thread_name(self, tid: int) -> str:
        return self._notes[_PRPSINFO][40:56].partition(b"\0")[0].decode(errors="replace")

    def mappings(self, up_to: int = 2**64) -> list[Mapping]:
        return [mapping for mapping, _ in self._files]

    def raw_auxiliary_vector(self) -> bytes:
        return self._notes[_AUXV]
