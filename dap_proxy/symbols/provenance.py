"""Whether a library was built from the source file that is here, and from its present text."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dap_proxy.binary import names
from dap_proxy.binary.elf import BadElf, Elf
from dap_proxy.binary.forms import build_folders
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.projects import Project
from dap_proxy.symbols.sources import Sources
from dap_proxy.symbols.usercode import Kind

_MOST_SEQUENCES, _MOST_FUNCTIONS = 400, 30
_WORD = re.compile(r"\w+")
# Compilers make these up, so no source spells them.
_UNSPELT = re.compile(r"operator|_GLOBAL__|__static_init|__cxx_global|__clang_|__tcf_|_FUN$|__invoke$|\{|\$_")
# Archives keep times to two seconds, and a build may copy its sources as it links.
_SLACK_SECONDS = 2


def has_checksum(library: Library, path: str) -> bool:
    """clang records each source's MD5."""
    try:
        digest = hashlib.md5(Path(path).read_bytes(), usedforsecurity=False).digest()
    except OSError:
        return False
    return library.elf.debug_file.mentions(".debug_line", digest)


def _functions(library: Library, recorded: str) -> Iterator[tuple[str, int]]:
    """The names of functions that the library has from a file, and their first lines."""
    for rows in itertools.islice(library.lines.sequences_naming(recorded), _MOST_SEQUENCES):
        for address, group in itertools.groupby(rows, lambda row: row.address):
            first = next(group)
            if first.file == recorded and (symbol := library.symbols.name_at(address)):
                name = names.qualified(symbol, False).partition(".")[0].rpartition("::")[2].lstrip("~")
                if not _UNSPELT.match(name):
                    yield name, first.line


def fits(sources: Sources, library: Library, recorded: str, path: str) -> bool:
    """False if `path` only shares the name of the recorded file: it lacks half of that one's functions."""
    if has_checksum(library, path):
        return True
    lines = sources.text(path)
    words = set(_WORD.findall("\n".join(lines)))

    def is_there(name: str, line: int) -> bool:
        """A macro such as PYBIND11_MODULE(x, m) builds the name from one of its arguments."""
        nearby = " ".join(lines[max(line - 3, 0) : line + 1])
        pasted = (
            word for call in re.findall(r"\b[A-Z][A-Z\d_]+\(([^)]*)", nearby) for word in _WORD.findall(call)
        )
        return name in words or any(len(word) > 1 and word in name for word in pasted)

    found = dict(itertools.islice(_functions(library, recorded), _MOST_FUNCTIONS))
    return not found or 2 * sum(itertools.starmap(is_there, found.items())) > len(found)


def is_newer(path: str, library: Library) -> bool:
    try:
        modified = os.stat(path).st_mtime
    except OSError:
        return False
    # Reproducible builds date their files at the epoch.
    return 1 < library.elf.stat.st_mtime < modified - _SLACK_SECONDS and not has_checksum(library, path)


def other_build(project: Project, library: Library, is_stale: bool) -> str | None:
    """A build of the library in the project that is newer than the loaded one, or has the lines it lacks."""
    ours = library.elf
    # One of several build folders may well be chosen on purpose.
    if project.holds(library.path) and library.lines.size and not is_stale:
        return None
    for path in project.built.get(library.name, ()):
        try:
            other = Elf(path)
        except (OSError, BadElf):
            continue
        if os.path.samestat(other.stat, ours.stat):
            continue
        is_better = not library.lines.size and ".debug_line" in other.debug_file.sections
        differs = (
            other.build_id != ours.build_id if ours.build_id else other.data(".text") != ours.data(".text")
        )
        if is_better or (differs and other.stat.st_mtime > ours.stat.st_mtime):
            return path
    return None


def missing_split_file(elf: Elf) -> str | None:
    """A .dwo file that a -gsplit-dwarf build names, and that is not there."""
    debug = elf.debug_file
    if ".debug_addr" not in debug.sections or any(
        os.path.exists(each.path + ".dwp") for each in (elf, debug)
    ):
        return None
    if not debug.mentions(".debug_str", b".dwo\0"):
        return None
    strings = [os.fsdecode(each) for each in debug.data(".debug_str").split(b"\0")]
    folders = {os.path.dirname(elf.path), *build_folders(debug).values()}
    folders.update(each for each in strings if each.startswith("/"))
    wanted = (each for each in strings if each.endswith(".dwo"))
    return next(
        (it for it in wanted if not any(os.path.exists(os.path.join(at, it)) for at in folders)), None
    )


def namesakes(library: Library, path: str) -> list[str]:
    """The library's source files that have this file's name."""
    # The runtime's own tables are large, and wanted only by those who work on it.
    if kind_of(library) is Kind.SYSTEM and library.elf.debug_file is not library.elf:
        return []
    called = {os.path.basename(path), os.path.basename(os.path.realpath(path))}
    return [file for name in called for file in library.lines.files_called(name)]


def may_be(libraries: Iterable[Library], sources: Sources, recorded: str, path: str) -> bool:
    """Whether a file here may be the recorded one, judging by the code that was built from it."""
    holders = [library for library in libraries if recorded in namesakes(library, recorded)]
    return not holders or any(fits(sources, library, recorded, path) for library in holders)
