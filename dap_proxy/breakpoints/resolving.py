"""Where in one library a breakpoint belongs. The debugger is asked only if the library may hold it."""

import functools
import itertools
import os
import re
from collections.abc import Awaitable, Callable, Iterable

from attrs import frozen

from dap_proxy.arch import cpu, flow
from dap_proxy.binary import cache, classes, inlined, names
from dap_proxy.binary.lines import Row
from dap_proxy.breakpoints import copies
from dap_proxy.breakpoints.table import BreakpointKind, BreakpointSpec
from dap_proxy.process.libraries import JitObject, Library
from dap_proxy.symbols import cython, entries, fortran, projects, provenance, usercode
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

# Compilers keep names up to this length out of `.debug_str`.
_INLINE_NAME = 3
_LARGE_LINE_TABLE = 2 << 20
_JUMP = re.compile(r"\s*(goto \w+|break|continue|return)\s*;")
# The start of a function's signature. A destructor is `noexcept` without saying so.
_NOEXCEPT = re.compile(r"[^;{}]*(\bnoexcept\b|_NOEXCEPT\b|\bthrow\s*\(\s*\)|~\w+\s*\(\s*\))[^;{}]*\{")
# A file that is a compilation unit of its own, unlike a header.
COMPILED = re.compile(r"\.(c|cc|cpp|cxx|c\+\+)$", re.IGNORECASE)


@frozen
class Binding:
    address: int
    location: Location | None = None


async def resolve(target: Target, library: Library, spec: BreakpointSpec) -> list[Binding]:
    if spec.kind is BreakpointKind.INSTRUCTION:
        return [Binding(spec.number)] if any(spec.number in span for span in library.code) else []
    if spec.kind is BreakpointKind.FUNCTION:
        return await _function(target, library, spec.name)
    found = [
        each
        for file in recorded_names(target, library, spec.name)
        for each in await _line(target, library, file, spec.number)
    ]
    if spec.name.endswith(cython.SUFFIXES) and not found:
        return await cython_line(target, library, spec)
    first = min((line for _, line in found), default=0)
    addresses = {address for address, line in found if line == first}
    if addresses and _JUMP.match("".join(target.code.sources.text(spec.name)[first - 1 : first])):
        addresses = {_past_trampoline(library, address) for address in addresses}
    bindings = [Binding(address, Location(spec.name, first)) for address in addresses]
    if bindings and _NOEXCEPT.match("\n".join(target.code.sources.text(spec.name)[first - 1 : first + 20])):
        return list({_past_signature(target, library, binding) for binding in bindings})
    return bindings


def _past_signature(target: Target, library: Library, binding: Binding) -> Binding:
    """gcc gives the line of a `noexcept` function's name to the code that ends the program after a throw."""
    parts = library.function_parts(binding.address)
    if parts and not library.is_optimized and copies.is_unwinders(library, parts, binding.address):
        return _past_prologue(target, library, parts[0].start)
    return binding


def _past_trampoline(library: Library, address: int) -> int:
    """In `if (a || b) goto x;` only `b` reaches the line's first address, and jumps on to its second."""
    code = library.elf.read_loaded(address - library.bias, cpu.LONGEST_INSTRUCTION)
    first, function = flow.instruction(code, address), library.function(address)
    goal, *others = first.successors or [address]
    if others or goal == address + first.size or not function:
        return address
    places = {row.address: (row.file, row.line) for row in library.rows(function)}
    return goal if goal in places and places[goal] == places.get(address) else address


def recorded_names(target: Target, library: Library, path: str) -> list[str]:
    """What the library calls a file. Where that is in doubt, nothing: a wrong match is worse than none."""
    sources = target.code.sources
    found = provenance.namesakes(library, path)
    if not found:
        return []
    matches = sources.matches(path, found)
    chosen = list(matches.sure)
    # Else the user's own `object.c` would be taken for the interpreter's.
    is_cpythons = kind_of(library) is Kind.INTERPRETER and usercode.cpython_tree(path)
    if not chosen and (kind_of(library) is Kind.THIRD_PARTY or is_cpythons):
        fitting = [file for file in matches.moved if provenance.fits(sources, library, file, path)]
        chosen = fitting if len(set(map(os.path.normpath, fitting))) == 1 else []
    for file in chosen:
        sources.learn(file, path)
    return chosen


async def _ask(
    target: Target, library: Library, question: list[str | int], resolver: Callable[[], Awaitable[list[int]]]
) -> list[tuple[int, str, int]]:
    question = [target.native.name, *question]
    answer = cache.recall(library.elf, question)
    if answer is None:
        await target.code.load(library)
        answer = []
        for address in sorted({_past_entry(library, each) for each in await resolver()}):
            chain = await target.code.places(library, address)
            answer.append([address - library.bias, *((chain[0].file, chain[0].line) if chain else ("", 0))])
        # Without a debugger, the answer is only good enough to make a child want one.
        if answer and target.native.reads_symbols:
            cache.remember(library.elf, question, answer)
    return [(offset + library.bias, file, line) for offset, file, line in answer]


def _nearest(rows: Iterable[Row], file: str, line: int) -> list[Row]:
    """The statements of the nearest line with code."""
    later = [row for row in rows if row.file == file and row.line >= line and row.is_statement]
    nearest = min((row.line for row in later), default=0)
    return [row for row in later if row.line == nearest]


def _statements(library: Library, file: str, line: int) -> list[Row]:
    rows = _nearest(itertools.chain.from_iterable(library.lines.sequences_naming(file)), file, line)
    return sorted((row._replace(address=row.address + library.bias) for row in rows), key=lambda it: it[0])


def _beginnings(library: Library, statements: list[Row], calls: dict[int, object]) -> list[int]:
    """The addresses at which a run of their line begins, past the prologue."""
    functions: dict[tuple[range, ...], list[Row]] = {}
    for row in statements:
        if parts := library.function_parts(row.address):
            functions.setdefault(tuple(parts), []).append(row)
    return [
        _body(library, address) if address == parts[0].start else address
        for parts, own in functions.items()
        for address in sorted(copies.beginnings(library, parts, own, calls))
    ]


def from_line_table(library: Library, file: str, line: int) -> list[tuple[int, int]]:
    statements = _statements(library, file, line)
    return [(address, statements[0].line) for address in _beginnings(library, statements, {})]


async def _optimized(target: Target, library: Library, file: str, line: int) -> list[int]:
    """A debugger takes only a line's first address in each block, and gdb overlooks some of those."""
    # A header may be in every unit, and a large table takes too long to decode whole.
    if COMPILED.search(file) or library.lines.size < _LARGE_LINE_TABLE:
        statements = _statements(library, file, line)
    else:
        found = await target.native.resolve_line(library, file, line)
        parts = {part for address in found for part in library.function_parts(address)}
        statements = _nearest((row for part in parts for row in library.rows(part)), file, line)
        if not statements:
            return found
    calls: dict[int, object] = {}
    chains = await target.native.describe([row.address for row in statements])
    for row, chain in zip(statements, chains, strict=True):
        for at, place in enumerate(chain):
            if place.line == row.line and place.file.endswith(os.path.basename(file)):
                calls[row.address] = tuple(chain[at + 1 :])
    return _beginnings(library, statements, calls)


async def _line(target: Target, library: Library, file: str, line: int) -> list[tuple[int, int]]:
    # A debugger takes neither bytes that are no text, nor every name that a prefix map leaves.
    # And after a rebuild it may read the new file, whose addresses would wreck the old code.
    if re.search("[\udc80-\udcff]", file) or library.elf.is_replaced or isinstance(library, JitObject):
        return from_line_table(library, file, line)
    resolver = functools.partial(_optimized, target) if library.is_optimized else target.native.resolve_line
    found = await _ask(target, library, [file, line], lambda: resolver(library, file, line))
    if not found and COMPILED.search(file):
        return from_line_table(library, file, line)

    def line_at(address: int, fallback: int) -> int:
        """Optimised code starts several lines at one address, and the debugger names only the last."""
        rows = library.rows(range(address, address + 1))
        lines = [
            row.line
            for row in rows
            if os.path.basename(row.file) == os.path.basename(file) and row.line >= line
        ]
        return min(lines, default=fallback)

    return [(address, line if at == line else line_at(address, at)) for address, _, at in found]


def _cython_files(target: Target, library: Library) -> list[str]:
    """The C files of a library that Cython has generated, as far as they are here."""
    if not (target.code.has_user_code(library) and library.symbols.has_text(b"__pyx_")):
        return []
    return [
        file
        for file in library.lines.files()
        if COMPILED.search(file) and target.code.sources.cython_map(file)
    ]


def cython_namesakes(target: Target, library: Library, path: str) -> list[tuple[str, cython.CythonMap, str]]:
    """Each C file that has code from this file, its map, and its name for the file, which it may include."""
    sources = target.code.sources
    return [
        (c_file, mapping, name)
        for c_file in _cython_files(target, library)
        if (mapping := sources.cython_map(c_file))
        for name in mapping.files()
        if (found := sources.pyx_path(c_file, name)) and sources.is_same_text(found, path)
    ]


async def cython_line(target: Target, library: Library, spec: BreakpointSpec) -> list[Binding]:
    return [
        Binding(address, Location(spec.name, block.line))
        for c_file, mapping, name in cython_namesakes(target, library, spec.name)
        for block in mapping.starts(name, spec.number)
        for address, line in await _line(target, library, c_file, block.start)
        if mapping.block_at(line).line == block.line
    ]


def _body(library: Library, start: int) -> int:
    rows = library.rows(library.function(start) or range(start, start + 1))
    return min(entries.landing_places(rows, [start], lambda *_: True), default=start)


def _past_entry(library: Library, address: int) -> int:
    """lldb stays at the entry of a function that gcc has compiled from a single line.

    The arguments are not in their places there, unless an optimiser has begun a statement at the entry too.
    """
    parts = library.function_parts(address)
    if not parts or parts[0].start != address:
        return address
    rows = [row for row in library.rows(range(address, address + 1)) if row.address == address]
    return _body(library, address) if len(rows) == 1 else address


def _past_prologue(target: Target, library: Library, start: int) -> Binding:
    address = _body(library, start)
    rows = library.rows(range(address, address + 1))
    row = next((row for row in reversed(rows) if row.address == address), None)
    return Binding(address, row and target.code.sources.location(row.file, row.line))


def _inherited(library: Library, name: str) -> list[int]:
    """`Derived::method` means a base's, if the class has none of its own."""
    owner, _, method = names.qualified(name).rpartition("::")
    # An optimised library may have inlined the class's own.
    if not owner or library.is_optimized or not library.lines.size:
        return []
    rest = name[name.rfind(method) :]
    bases = classes.ancestors(library.elf, library.symbols, owner)
    return next(filter(None, (library.symbols.functions_named(f"::{base}::{rest}") for base in bases)), [])


def _functions_named(library: Library, name: str) -> tuple[list[int], list[int]]:
    """The starts of the functions with this name, and of the Fortran procedures."""
    # A search keeps the library's symbol tables in memory, which each worker would do over again.
    found: list[list[int]] | None = cache.recall(library.elf, ["symbols", name])
    if found is None:
        functions = library.symbols.functions_named(name) or _inherited(library, name)
        found = [functions, fortran.procedures_named(library, name)]
        if any(found) or library.elf.stat.st_size > cache.LARGE_FILE:
            cache.remember(library.elf, ["symbols", name], found)
    return [start + library.bias for start in found[0]], [start + library.bias for start in found[1]]


def _cython_functions(target: Target, library: Library, name: str) -> list[str]:
    """The C names of the Cython functions that a name such as `Packer.pack` means."""
    sources, last = target.code.sources, name.rpartition(".")[2]
    found = []
    for c_file in _cython_files(target, library):
        mapping = sources.cython_map(c_file)
        for function, block in mapping.functions(last) if mapping else ():
            if path := sources.pyx_path(c_file, block.file):
                module = [*block.file.split("/")[:-1], projects.module_name(library.path)]
                whole = ".".join([*module, *cython.scopes_at(sources.text(path), block.line)])
                found += [function] if f".{whole}".endswith(f".{name}") else []
    return found


async def _function(target: Target, library: Library, name: str) -> list[Binding]:
    c_names = [name, *_cython_functions(target, library, name)]
    return [binding for each in c_names for binding in await _native_function(target, library, each)]


async def _at_entries(target: Target, library: Library, name: str, found: list[int]) -> list[int]:
    """For an inlined call a debugger gives its lowest address, which may be in a late or a rare part."""
    chains = dict(zip(found, await target.native.describe(found), strict=True))
    offsets = [
        address - library.bias
        for address, chain in chains.items()
        if len(chain) > 1 or (chain and not names.is_named(chain[0].function, name))
    ]
    around, kept = inlined.calls_around(library.elf.debug_file, offsets), []
    functions: dict[tuple[range, ...], list[inlined.InlinedCall]] = {}
    for address, chain in chains.items():
        calls = around.get(offset := address - library.bias, [])
        pairs = zip(chain[-2::-1], (call for call in calls if call.holds(offset)), strict=False)
        own = [call for place, call in pairs if call.entry and names.is_named(place.function, name)]
        if not any(names.is_named(place.function, name) for place in chain):
            # lldb's address may be that of an empty range, which gcc puts at the entry.
            own = [call for call in calls if not call.holds(offset)][:1]
        if own and (parts := tuple(library.function_parts(address))):
            functions.setdefault(parts, []).extend(own)
        else:
            kept.append(address)
    return kept + [
        it for parts, own in functions.items() for it in copies.call_beginnings(library, parts, own)
    ]


async def _native_function(target: Target, library: Library, name: str) -> list[Binding]:
    starts, procedures = _functions_named(library, name)
    if not target.code.has_user_code(library):
        return [Binding(start) for start in {*starts, *procedures}]
    if procedures:
        # A debugger stops before a procedure has worked out the bounds of its arrays.
        return [_past_prologue(target, library, start) for start in {*starts, *procedures}]
    is_plain = library.is_huge and not library.is_optimized
    if library.elf.is_replaced or isinstance(library, JitObject) or (starts and is_plain):
        return [_past_prologue(target, library, start) for start in starts]
    debug, (*scopes, last) = library.elf.debug_file, [word.encode() for word in names.words(name)]
    # The function may exist only inlined. Split DWARF keeps its names in other files.
    is_unsure = ".debug_gnu_pubnames" in debug.sections or ".debug_str" not in debug.sections
    # The name of a template's instance goes on with its arguments.
    needles = [
        [word + end for end in ends]
        for word, ends in [(last, [b"\0", b"<"]), *((each, [b""]) for each in scopes)]
        if len(word) > _INLINE_NAME
    ]
    if not (starts or is_unsure or all(debug.mentions(".debug_str", *any_of) for any_of in needles)):
        return []

    async def resolver() -> list[int]:
        await target.code.load_names(library)
        found = await target.native.resolve_function(library, name)
        return await _at_entries(target, library, name, found) if library.is_optimized else found

    found = await _ask(target, library, [name], resolver)
    bindings = [
        Binding(address, target.code.sources.location(file, line) if file else None)
        for address, file, line in found
    ]
    return bindings or [_past_prologue(target, library, start) for start in starts]
