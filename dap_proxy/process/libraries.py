"""The program and the shared libraries that a process has loaded."""

import bisect
import contextlib
import os
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property

from dap_proxy.binary.elf import PAGE, PT_DYNAMIC, PT_LOAD, PT_PHDR, BadElf, Elf
from dap_proxy.binary.lines import LineTable, Row
from dap_proxy.binary.symbols import Symbols
from dap_proxy.binary.unwind import UnwindTable
from dap_proxy.process import descriptors, images, jit
from dap_proxy.process.memory import Unreadable
from dap_proxy.process.process import AT_BASE, AT_PHDR, AT_SYSINFO_EHDR, DELETED, Mapping, Process

_MOST_LIBRARIES, _MOST_NAMESPACES = 1 << 14, 16
_RT_ADD, _RT_DELETE = 1, 2
_SMALLEST_COMPILER = 16 << 20
_HUGE = int(os.environ.get("DAP_PROXY_HUGE_BYTES", 32 << 20))


class Library:
    """One loaded file. Unlike in `binary`, addresses here are those of the process."""

    def __init__(self, elf: Elf, bias: int, original: "Library | None" = None) -> None:
        """`original` is the same file in another process, whose tables need not be parsed again."""
        self.elf = elf
        self._original = original
        self.path = elf.path
        self.name = os.path.basename(elf.path)
        self.bias = bias
        self.symbols: Symbols = original.symbols if original else Symbols(elf)
        self.unwind: UnwindTable = original.unwind if original else UnwindTable(elf)
        self._names: dict[int, str | None] = {}
        loaded = [segment for segment in elf.segments if segment.kind == PT_LOAD]
        self.span = self.moved(range(loaded[0].address, loaded[-1].address + loaded[-1].size))
        self._pages = [
            self.moved(range(s.address & -PAGE, s.address + s.size + PAGE - 1 & -PAGE)) for s in loaded
        ]
        self.code = [pages for pages, segment in zip(self._pages, loaded, strict=True) if segment.flags & 1]

    def holds(self, address: int) -> bool:
        """The kernel leaves the gap between the loader's segments free, and generated code may land there."""
        return address in self.span and any(address in pages for pages in self._pages)

    @property
    def original(self) -> "Library":
        return self._original or self

    @property
    def inner_address(self) -> int:
        """An address inside one of its sections, by which a debugger knows it."""
        dynamic = (segment.address for segment in self.elf.segments if segment.kind == PT_DYNAMIC)
        return next(dynamic, self.code[0].start - self.bias) + self.bias

    def moved(self, span: range, sign: int = 1) -> range:
        return range(span.start + sign * self.bias, span.stop + sign * self.bias)

    @cached_property
    def lines(self) -> LineTable:
        return LineTable(self.elf.debug_file)

    def find_debug_file(self) -> None:
        """Looks for it again, after a download."""
        self.__dict__.pop("lines", None)
        self.elf.__dict__.pop("debug_file", None)
        self.symbols, self.unwind = Symbols(self.elf), UnwindTable(self.elf)
        self._names.clear()

    @cached_property
    def jit_descriptor(self) -> int | None:
        """A compiler that keeps the symbol to itself is large, and searching every library takes time."""
        return (self.defined if self.elf.stat.st_size > _SMALLEST_COMPILER else self.exported)(jit.DESCRIPTOR)

    def _debug_size(self, *names: str) -> int:
        sections = self.elf.debug_file.sections
        return sum(sections[name].size for name in names if name in sections)

    @property
    def is_huge(self) -> bool:
        """Whether a debugger needs seconds to index it."""
        return self._debug_size(".debug_info") > _HUGE

    @property
    def is_optimized(self) -> bool:
        """Only an optimiser moves variables about, which takes location lists to describe."""
        return self._debug_size(".debug_loclists", ".debug_loc") * 100 > self._debug_size(".debug_info")

    @property
    def runs_python(self) -> bool:
        """Whether this program has an interpreter in it, or is linked to one."""
        return bool(self.exported("PyEval_EvalCode")) or self.elf.mentions(".dynstr", b"libpython")

    def exported(self, name: str) -> int | None:
        address = self.symbols.exported(name)
        return address and address + self.bias

    def defined(self, name: str) -> int | None:
        address = self.symbols.defined(name)
        return address and address + self.bias

    def function(self, address: int) -> range | None:
        span = self.unwind.function(address - self.bias)
        return self.moved(span) if span else None

    def function_parts(self, address: int) -> list[range]:
        """The function's hot code, and then the cold code that the compiler has split off, if any."""
        own = self.function(address)
        other = self.symbols.cold_part(own.start - self.bias) if own else None
        parts = filter(None, [own, self.function(other + self.bias) if other else None])
        return sorted(parts, key=lambda part: ".cold" in (self.name_at(part.start) or ""))

    def function_starts(self, span: range) -> list[int]:
        return [start + self.bias for start in self.unwind.starts(self.moved(span, -1))]

    def name_at(self, address: int) -> str | None:
        if address not in self._names:
            span = self.unwind.function(address - self.bias)
            self._names[address] = self.symbols.name_at(span.start) if span else None
        return self._names[address]

    def rows(self, span: range) -> list[Row]:
        rows = self.lines.rows(self.moved(span, -1))
        return [Row(row.address + self.bias, *row[1:]) for row in rows]


class JitObject(Library):
    """Code that a JIT compiler has registered. Its data may lie far off, beyond other objects."""

    def __init__(self, elf: Elf) -> None:
        super().__init__(elf, 0)
        code = [segment for segment in elf.segments if segment.is_code]
        self.span = range(code[0].address, code[-1].address + code[-1].size)

    @property
    def inner_address(self) -> int:
        return self.span.start


def _why(problem: OSError | BadElf) -> str:
    if isinstance(problem, FileNotFoundError):
        return "It has been rebuilt or removed. Restart the program."
    return f"{problem.strerror}." if isinstance(problem, OSError) else str(problem)


class Libraries:
    """Follows the dynamic loader's list, the only source of a library's true load address."""

    def __init__(
        self,
        process: Process,
        search_path: Sequence[str] = (),
        shared: dict[str, Library] | None = None,
    ) -> None:
        """`shared` has the files opened for other processes."""
        self._process = process
        self._shared = shared
        self._search_path = search_path
        self._linked: dict[tuple[int, int, int], Library | None] = {}
        # By namespace, the address of the last entry in the loader's list.
        self._last_links: dict[int, int] = {}
        self._generated: dict[tuple[int, int], Library | None] = {}
        self._sorted: list[Library] = []
        self.perf_map = jit.PerfMap(process.pid, process.own_pid)
        # Why each of these files cannot be opened.
        self.unreadable: dict[str, str] = {}
        vector, mappings = process.auxiliary_vector(), process.mappings()
        self.program = self._open(mappings, vector.get(AT_PHDR, 0), None)
        base = vector.get(AT_BASE, 0)
        # Without a base, the command was the loader itself, which then lists the real program as a library.
        self.loader = self._open(mappings, base, base) if base else self.program
        self._fixed = [library for library in dict.fromkeys((self.program, self.loader)) if library]
        if image := process.read_some(vector.get(AT_SYSINFO_EHDR, 0), 4 * PAGE):
            self._fixed.append(Library(Elf("linux-vdso.so.1", image), vector[AT_SYSINFO_EHDR]))
        self.refresh(with_generated=shared is None)

    @property
    def change_hook(self) -> int | None:
        """The function that the loader calls after it has mapped libraries, and before it runs them."""
        return self.loader.exported("_dl_debug_state") if self.loader else None

    @property
    def _debug_record(self) -> int | None:
        return self.loader.exported("_r_debug") if self.loader else None

    @property
    def _state(self) -> int:
        """The address of the loader's `r_state`."""
        return (self._debug_record or 0) + 24

    @property
    def change_condition(self) -> str:
        """The hook is called before and after each change. This is false before a load."""
        return f"*(int*){self._state:#x} != {_RT_ADD}"

    def _debug_records(self) -> Iterator[int]:
        """From glibc 2.35, those of the namespaces of `dlmopen` follow the first."""
        record = self._debug_record
        for _ in range(_MOST_NAMESPACES):
            if record:
                yield record
                record = self._process.integer(record + 40) if self._process.integer(record, 4) >= 2 else 0

    @property
    def is_loading(self) -> bool:
        return self._process.integer(self._state, 4) == _RT_ADD

    @property
    def is_unloading(self) -> bool:
        return any(self._process.integer(record + 24, 4) == _RT_DELETE for record in self._debug_records())

    def _open(self, mappings: list[Mapping], address: int, bias: int | None, name: int = 0) -> Library | None:
        """Without a bias, the address is that of the program's table of segments."""
        process = self._process
        index = bisect.bisect(mappings, address, key=lambda mapping: mapping.span.start) - 1
        if index < 0 or address not in mappings[index].span:
            return None

        def placed(elf: Elf, original: Library | None = None) -> Library:
            table = next((s.address for s in elf.segments if s.kind == PT_PHDR), None)
            first = images.loaded_segments(elf)[0].address
            own = (address & -PAGE) - first if table is None else address - table
            return Library(elf, own if bias is None else bias, original)

        def checked(library: Library) -> Library:
            if process.is_live and not images.is_loaded(process, library.elf, library.bias):
                raise FileNotFoundError
            return library

        mapping = mappings[index]
        path, candidates = process.locate(mapping.path), process.files_of(mapping)
        if self._shared and (original := self._shared.get(path)):
            with contextlib.suppress(FileNotFoundError):
                return checked(placed(original.elf, original))
        if name and path.startswith("/memfd:"):
            fd = os.path.basename(os.fsdecode(process.c_string(name)))
            candidates.insert(0, f"/proc/{process.pid}/fd/{fd}")
        plain = path.removesuffix(DELETED)
        candidates += [os.path.join(folder, os.path.basename(plain)) for folder in self._search_path]
        problems: list[OSError | BadElf] = []
        for candidate in candidates:
            try:
                descriptors.check_room()
                elf = Elf(candidate, debug_folders=self._search_path)
                if candidate.endswith("/exe") or "/map_files/" in candidate:
                    elf.path = plain
                library = checked(placed(elf))
            except (OSError, BadElf) as problem:
                problems.append(problem)
                continue
            if self._shared is not None and candidate == path:
                self._shared[path] = library
            return library
        if process.is_live and isinstance(problems[0], FileNotFoundError | PermissionError | BadElf):
            starts = (each.span.start for each in mappings[index::-1] if each.path == mapping.path)
            header = next((at for at in starts if process.read_some(at, 4) == b"\x7fELF"), 0)
            with contextlib.suppress(BadElf):
                return placed(images.from_memory(process, plain, header))
        self.unreadable[path] = _why(problems[0])
        return None

    def _links(self, is_append_only: bool) -> Iterator[tuple[int, int, int]]:
        """Each library's load bias, and the addresses of its dynamic section and its name."""
        with contextlib.suppress(Unreadable):
            for record in self._debug_records():
                last = self._last_links.get(record) if is_append_only else None
                link = self._process.integer(last + 24 if last else record + 8)
                self._last_links[record] = last or 0
                for _ in range(_MOST_LIBRARIES):
                    if not link:
                        break
                    bias, name, dynamic, following = struct.unpack("<4Q", self._process.read(link, 32))
                    self._last_links[record], link = link, following
                    yield bias, dynamic, name

    def refresh(self, with_generated: bool = True, is_append_only: bool = False) -> None:
        """Finding the code that JIT compilers have generated takes a search of the largest symbol tables.

        `is_append_only` vouches that no library has been unloaded since the last time.
        """
        # Not by their spans: a small library may lie in the gap between an old loader's segments.
        fixed = {library.inner_address for library in self._fixed}
        links = [link for link in self._links(is_append_only) if link[1] not in fixed]
        new = [link for link in links if link not in self._linked]
        mappings = self._process.mappings(up_to=max(link[1] for link in new)) if new else []
        opened = {link: self._open(mappings, link[1], link[0], link[2]) for link in new}
        if is_append_only:
            self._linked |= opened
        else:
            self._linked = {link: opened[link] if link in opened else self._linked[link] for link in links}
        compilers = (self.program, *self._linked.values()) if with_generated else ()
        registries = filter(None, (it.jit_descriptor for it in compilers if it))
        self._generated = {
            image: self._generated[image] if image in self._generated else self._jit_object(*image)
            for descriptor in registries
            for image in jit.registered(self._process, descriptor)
        }
        self._sorted = sorted(self, key=lambda library: library.span.start)

    def _jit_object(self, address: int, size: int) -> Library | None:
        elf = jit.read_object(self._process, address, size)
        return JitObject(elf) if elf else None

    def close(self, library: Library) -> None:
        """For one that has been unloaded. Another process may still have it."""
        if self._shared is None:
            library.elf.close()

    def __iter__(self) -> Iterator[Library]:
        yield from self._fixed
        yield from filter(None, self._linked.values())
        yield from filter(None, self._generated.values())

    def at(self, address: int) -> Library | None:
        index = bisect.bisect(self._sorted, address, key=lambda library: library.span.start) - 1
        return self._sorted[index] if index >= 0 and self._sorted[index].holds(address) else None

    def exported(self, name: str) -> int | None:
        """A symbol's address, by the loader's rule: the first definition wins."""
        return next(filter(None, (library.exported(name) for library in self)), None)
