"""What is known about native code: whose it is, its names and lines, and where steps may land in it."""

import itertools
import os
import weakref
from collections.abc import Iterable

from attrs import evolve

from dap_proxy.agent.rules import PythonRule
from dap_proxy.binary.names import qualified
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import Place
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.symbols import cython, entries, fortran, usercode
from dap_proxy.symbols.container import ContainerPaths
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.observer import Observer
from dap_proxy.symbols.sources import Sources
from dap_proxy.symbols.usercode import Kind

# The largest line table that is decoded whole for a step.
MOST_TRAPPED_LINE_BYTES = 512 << 10
_MOST_PREPARED = 3
_kinds: weakref.WeakKeyDictionary[Library, Kind] = weakref.WeakKeyDictionary()


def kind_of(library: Library | None) -> Kind:
    if library is None:
        return Kind.GLUE
    if library not in _kinds:
        _kinds[library] = usercode.library_kind(
            library.path, lambda it: library.symbols.exported(it) is not None
        )
    return _kinds[library]


def _native_kind(library: Library | None, function: str | None, file: str | None, is_user: bool) -> Kind:
    holds_interpreter = bool(library and library.exported("PyEval_EvalCode"))
    return usercode.native_kind(kind_of(library), function, file, is_user, holds_interpreter)


class Code:
    """The debugger reads a library's symbols only once something needs more than their names."""

    def __init__(
        self,
        native: Debugger,
        libraries: Libraries,
        sources: Sources,
        python: PythonRule,
        observer: Observer,
        container: ContainerPaths,
    ) -> None:
        self._native = native
        self._libraries = libraries
        self._observer = observer
        self.sources = sources
        self.python = python
        self.container = container
        self.just_my_code = python.just_my_code
        # The agent's native functions, which count as the interpreter's.
        self.agents = range(0)
        self.is_prepared = self._has_read_ahead = False
        # The paths of the libraries of which the user has been told why Step Into passes over them.
        self.explained: set[str] = set()
        self.loaded: set[Library] = set()
        self._chains: dict[tuple[Library, int], list[Place]] = {}
        self._users: dict[tuple[Library, int], bool] = {}
        self._entries: dict[tuple[Library, range, int], list[int]] = {}

    def libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        self.is_prepared &= not new
        self._has_read_ahead &= not new
        if gone:
            self.loaded.difference_update(gone)
            self._chains = {key: it for key, it in self._chains.items() if key[0] not in gone}
            self._users = {key: it for key, it in self._users.items() if key[0] not in gone}
            self._entries = {key: it for key, it in self._entries.items() if key[0] not in gone}

    async def load(self, library: Library) -> None:
        if library not in self.loaded and library.code:
            async with self._observer.progress(f"Reading the symbols of {library.name}"):
                await self._native.load_symbols(library, library is self._libraries.program)
            self.loaded.add(library)
            self._observer.libraries_changed(library, "changed")

    async def load_for_calls(self) -> None:
        """Before anything that may make the debugger call a function in the program."""
        if self._native.calls_need_program and self._libraries.program:
            await self.load(self._libraries.program)

    async def load_again(self) -> None:
        """For a new debugger. Breakpoints' conditions need what the last one had read."""
        libraries, self.loaded, self._has_read_ahead = self.loaded, set(), True
        for library in libraries:
            await self.load(library)

    async def load_names(self, library: Library) -> None:
        """A huge library's names are read only when one is asked for that is not at hand."""
        await self.load(library)
        if library in self._native.partly_read:
            async with self._observer.progress(f"Reading all names in {library.name}"):
                await self._native.load_names(library)

    async def load_name(self, name: str) -> bool:
        """Reads the huge libraries that have a function, a variable or a class of this name, if any."""
        wanted = [library for library in self._native.partly_read if library.symbols.has_word(name)]
        for library in wanted:
            await self.load_names(library)
        return bool(wanted)

    def has_user_code(self, library: Library) -> bool:
        key = library, self.sources.revision
        if key not in self._users:
            kind = kind_of(library)
            is_wanted = kind is Kind.INTERPRETER and self.sources.choices.cpython_trees
            is_candidate = (kind is Kind.THIRD_PARTY or is_wanted) and library.lines.size
            self._users[key] = bool(is_candidate) and any(map(self.sources.is_user, library.lines.files()))
        return self._users[key]

    def python_file(self, file: str) -> str:
        """The project's own file, for one that the program has from an installed copy or through a link."""
        if not file.startswith("/"):
            return file
        return self.sources.in_workspace(self.python.original(self.container.ours(file)))

    def is_stoppable(self, kind: Kind) -> bool:
        return kind is Kind.USER or (kind is Kind.THIRD_PARTY and not self.just_my_code)

    async def places(self, library: Library, address: int) -> list[Place]:
        if (library, address) not in self._chains:
            await self.load(library)
            self._chains[library, address] = (await self._native.describe([address]))[0]
        return self._chains[library, address]

    def _at_statement(self, library: Library, address: int, chain: list[Place]) -> list[Place]:
        """Where optimised lines share an address, a debugger may take the function of one for another's."""
        top, is_user = chain[0], self.sources.is_user
        rows = [row for row in library.rows(range(address, address + 1)) if row.address == address]
        # The last row is the instruction's own.
        is_users = is_user(rows[-1].file if rows else top.file)
        if not usercode.is_glue_name(top.function) and (is_users or len(chain) == 1):
            is_right = is_user(top.file) or not is_users
            return chain if is_right else [evolve(top, file=rows[-1].file, line=rows[-1].line), *chain[1:]]
        if len(chain) == 1 and not is_user(top.file):
            return chain
        foreign = [row for row in rows if not is_user(row.file)]
        statement = next((row for row in reversed(rows) if row.is_statement), None)
        if foreign and statement and is_user(statement.file):
            for index, place in enumerate(chain[1:], 1):
                if os.path.basename(place.file) == os.path.basename(statement.file):
                    return [evolve(place, line=statement.line), *chain[index + 1 :]]
        if foreign and is_user(top.file):
            return [evolve(top, file=foreign[-1].file, line=foreign[-1].line), *chain[1:]]
        return chain

    async def frames(self, machine: MachineFrame, is_top: bool = False) -> list[NativeFrame]:
        """One for each inlined call, innermost first."""
        library, kind = machine.library, kind_of(machine.library)
        if machine.pc in self.agents:
            return [NativeFrame("dap-proxy", None, Kind.INTERPRETER, machine)]
        if library and kind is Kind.INTERPRETER and not is_top and not self.has_user_code(library):
            return [NativeFrame("", None, kind, machine)]
        wanted = library and (self.has_user_code(library) or (is_top and library in self.loaded))
        chain = await self.places(library, machine.lookup_pc) if library and wanted else []
        if library and chain and machine.lookup_pc == machine.pc and library.is_optimized:
            chain = self._at_statement(library, machine.lookup_pc, chain)
            function = library.function(machine.pc)
            first = library.rows(range(function.start, function.start + 1)) if function else []
            # In a function without a prologue, clang's first row may be of an inlined call.
            opening = first[0] if first and not first[0].ends_prologue else None
            chain = entries.without_unbegun_calls(chain, opening)
        symbol = library.name_at(machine.lookup_pc) if library else None
        if not library and (name := self._libraries.perf_map.name_at(machine.lookup_pc)):
            # CPython's own are trampolines that stand for the Python frames beside them.
            kind = Kind.INTERPRETER if name.startswith("py::") else Kind.THIRD_PARTY
            return [NativeFrame(name, None, kind, machine)]
        if not chain:
            unnamed = f"{library.name}+{machine.pc - library.bias:#x}" if library else f"{machine.pc:#x}"
            name = qualified(symbol).partition("@")[0] if symbol else unnamed
            return [NativeFrame(name, None, self._kind(library, symbol, None), machine)]
        # Debug information names neither a thunk nor the trait that a Rust method implements.
        is_telling = symbol and ("thunk to " in symbol or (len(chain) == 1 and usercode.is_converter(symbol)))
        return [
            self._frame(
                machine, len(chain) - 1 - index, place, symbol if is_telling else place.function or symbol
            )
            for index, place in enumerate(chain)
        ]

    def _frame(self, machine: MachineFrame, depth: int, place: Place, function: str | None) -> NativeFrame:
        sources = self.sources
        location, name = sources.location(place.file, place.line), qualified(function or "??")
        is_user = sources.is_user(place.file)
        if location and cython.is_source(location.path, place.file):
            name = (
                name
                if name.startswith("__pyx_pw_")
                else cython.function_at(sources.text(location.path), location.line)
            )
        elif location and location.path.endswith(".py"):
            # Numba writes the module as a namespace, which a Python frame's name does not have.
            name = name.rpartition("::")[2]
        elif place.file.endswith(fortran.SUFFIXES) and machine.library:
            # lldb gives the symbol, which has an underscore appended.
            is_symbol = name == machine.library.name_at(machine.lookup_pc) and "::" not in name
            name = name.removesuffix("_") if is_symbol else name
        elif is_user and sources.cython_map(place.file):
            return NativeFrame(name, location, Kind.GLUE, machine, depth, place)
        kind = self._kind(machine.library, function, place.file)
        return NativeFrame(name, location, kind, machine, depth, place)

    def _kind(self, library: Library | None, function: str | None, file: str | None) -> Kind:
        sources = self.sources
        is_user = bool(file and library and sources.is_user(file) and self.has_user_code(library))
        kind = _native_kind(library, function, file, is_user)
        return Kind.GLUE if kind in (Kind.USER, Kind.THIRD_PARTY) and self._skips(function, file) else kind

    def _skips(self, function: str | None, file: str | None) -> bool:
        return self.sources.choices.skips((self.sources.local(file) or file) if file else "", function or "")

    def is_in_skipped_code(self, frames: Iterable[NativeFrame]) -> bool:
        """Whether the newest frames run for code that the user has excluded, rather than for their own."""
        newer = itertools.takewhile(lambda frame: frame.kind is not Kind.USER, frames)
        return any(self._skips(frame.name, frame.place.file if frame.place else None) for frame in newer)

    def may_be_entered(self, library: Library) -> bool:
        return kind_of(library) is Kind.THIRD_PARTY and (self.has_user_code(library) or not self.just_my_code)

    def _modest_libraries(self) -> list[Library]:
        shared = (each for each in self._libraries if each is not self._libraries.program)
        modest = (each for each in shared if kind_of(each) is Kind.THIRD_PARTY and not each.is_huge)
        small = (each for each in modest if each.lines.size <= MOST_TRAPPED_LINE_BYTES)
        return list(itertools.islice(filter(self.has_user_code, small), _MOST_PREPARED))

    def read_ahead(self) -> None:
        """Has the debugger read a few modest libraries for a first Step Into, on another processor."""
        is_due, self._has_read_ahead = not self._has_read_ahead, True
        for library in self._modest_libraries() if is_due else ():
            if library not in self.loaded:
                self._native.load_ahead(library, library.code[0].start)

    def prepare_steps(self) -> None:
        """Does the rest of the slow part of that step while the user reads."""
        self.is_prepared = True
        for library in self._modest_libraries():
            for span in library.code:
                self.entries(library, span)

    def entries(self, library: Library, span: range) -> list[int]:
        key = library, span, self.sources.revision
        if key not in self._entries:
            self._entries[key] = [address for address in self._find_entries(library, span) if address in span]
        return self._entries[key]

    def _find_entries(self, library: Library, span: range) -> list[int]:
        if self.has_user_code(library):
            # Whole functions, since a prologue is told from the body by looking at all of it.
            first, last = library.function(span.start) or span, library.function(span.stop - 1) or span
            whole = range(min(first.start, span.start), max(last.stop, span.stop))
            return entries.landing_places(
                library.rows(whole), library.function_starts(whole), self.sources.statement
            )
        named = (
            (start, library.symbols.name_at(start - library.bias)) for start in library.function_starts(span)
        )
        return [
            start
            for start, name in named
            if name and ".cold" not in name and self._kind(library, name, None) is Kind.THIRD_PARTY
        ]
