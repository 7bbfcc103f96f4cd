"""Where in one library a breakpoint belongs. The debugger is asked only if the library may hold it."""

import os
from collections.abc import Awaitable, Callable

from attrs import frozen

from dap_proxy.binary import names
from dap_proxy.control import cache
from dap_proxy.control.code import kind_of
from dap_proxy.control.image import Image
from dap_proxy.mixed import cython
from dap_proxy.mixed.ledger import Sort, Wish
from dap_proxy.mixed.sources import Location
from dap_proxy.mixed.usercode import Kind
from dap_proxy.process.libraries import Library

# Compilers keep names up to this length out of `.debug_str`.
_INLINE_NAME = 3


@frozen
class Binding:
    address: int
    location: Location | None = None


async def resolve(image: Image, library: Library, wish: Wish) -> list[Binding]:
    if wish.sort is Sort.INSTRUCTION:
        return [Binding(wish.number)] if any(wish.number in span for span in library.code) else []
    if wish.sort is Sort.FUNCTION:
        return await _function(image, library, wish.name)
    found = [
        each
        for file in recorded_names(image, library, wish.name)
        for each in await _line(image, library, file, wish.number)
    ]
    if wish.name.endswith(cython.SUFFIXES) and not found:
        return await _cython_line(image, library, wish)
    first = min((line for _, line in found), default=0)
    return [Binding(address, Location(wish.name, line)) for address, line in set(found) if line == first]


def namesakes(library: Library, path: str) -> list[str]:
    """The library's source files that have this file's name."""
    # The runtime's own tables are large, and wanted only by those who work on it.
    if kind_of(library) is Kind.SYSTEM and library.elf.debug_file is not library.elf:
        return []
    called = {os.path.basename(path), os.path.basename(os.path.realpath(path))}
    return [file for name in called for file in library.lines.files_called(name)]


def recorded_names(image: Image, library: Library, path: str) -> list[str]:
    sources = image.code.sources
    matches, _ = sources.matches(path, namesakes(library, path))
    if kind_of(library) is not Kind.THIRD_PARTY:
        # Else the user's own `object.c` would be taken for the interpreter's.
        matches = [file for file in matches if os.path.exists(file) or sources.is_mapped(file)]
    for file in matches:
        sources.learn(file, path)
    return matches


async def _ask(
    image: Image, library: Library, question: list[str | int], resolver: Callable[[], Awaitable[list[int]]]
) -> list[tuple[int, str, int]]:
    question = [image.native.name, *question]
    answer = cache.recall(library, question)
    if answer is None:
        await image.code.load(library)
        answer = []
        for address in await resolver():
            chain = await image.code.places(library, address)
            answer.append([address - library.bias, *((chain[0].file, chain[0].line) if chain else ("", 0))])
        if answer:
            cache.remember(library, question, answer)
    return [(offset + library.bias, file, line) for offset, file, line in answer]


async def _line(image: Image, library: Library, file: str, line: int) -> list[tuple[int, int]]:
    found = await _ask(image, library, [file, line], lambda: image.native.resolve_line(library, file, line))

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


async def _cython_line(image: Image, library: Library, wish: Wish) -> list[Binding]:
    sources, found = image.code.sources, []
    if wish.name.endswith(".pyx"):
        generated = [
            file
            for name in cython.generated_names(os.path.basename(wish.name))
            for file in library.lines.files_called(name)
        ]
    else:
        generated = list(library.lines.files()) if image.code.has_user_code(library) else []
    for c_file in generated:
        mapping = sources.cython_map(c_file)
        for name in mapping.files() if mapping else ():
            path = sources.pyx_path(c_file, name)
            if mapping and path and sources.is_same_text(path, wish.name):
                for block in mapping.starts(name, wish.number):
                    for address, line in await _line(image, library, c_file, block.start):
                        if mapping.block_at(line).line == block.line:
                            found.append(Binding(address, Location(wish.name, block.line)))
    return found


async def _function(image: Image, library: Library, name: str) -> list[Binding]:
    starts = [start + library.bias for start in library.symbols.functions_named(name)]
    if not image.code.has_user_code(library):
        return [Binding(start) for start in starts]
    debug, word = library.elf.debug_file, names.words(name)[-1].encode()
    # The function may exist only inlined. Split DWARF keeps its names in other files.
    is_unsure = (
        len(word) <= _INLINE_NAME
        or ".debug_gnu_pubnames" in debug.sections
        or ".debug_str" not in debug.sections
    )
    if not (starts or is_unsure or debug.mentions(".debug_str", word + b"\0")):
        return []
    found = await _ask(image, library, [name], lambda: image.native.resolve_function(library, name))
    bindings = [
        Binding(address, image.code.sources.location(file, line) if file else None)
        for address, file, line in found
    ]
    return bindings or [Binding(start) for start in starts]
