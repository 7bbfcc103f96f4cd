"""Native code that Step Into passes over: converters of arguments, and libraries that it cannot enter."""

import itertools
import os
from collections.abc import Iterable

from dap_proxy.breakpoints import unbound
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.process.libraries import JitObject, Library
from dap_proxy.symbols import projects, usercode
from dap_proxy.symbols.code import Code, kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

_CONVERTER_FRAMES = 16
# Each function gets a trap, for as long as the user has not been told of the library.
_MOST_CODE_BYTES = 4 << 20

# What tells one call from another while its frame is on the stack.
Call = tuple[int | None, range | None]


def call_of(frame: MachineFrame) -> Call:
    return frame.cfa, frame.library.function(frame.lookup_pc) if frame.library else None


async def is_converting(code: Code, frames: Iterable[MachineFrame], older: set[Call]) -> bool:
    """Whether a thread runs for a converter that was called after the step began with the `older` calls."""
    newer = itertools.takewhile(lambda it: call_of(it) not in older, frames)
    for index, machine in enumerate(itertools.islice(newer, _CONVERTER_FRAMES)):
        names = [frame.name for frame in await code.frames(machine, is_top=not index)]
        symbol = machine.library.name_at(machine.lookup_pc) if machine.library else None
        if any(map(usercode.is_converter, filter(None, [symbol, *names]))):
            return True
    return False


def _is_users_library(code: Code, library: Library) -> bool:
    """Passing over an installed package or one of the system's libraries needs no explanation."""
    if kind_of(library) is not Kind.THIRD_PARTY or isinstance(library, JitObject):
        return False
    if any(
        project.makes(library.path) and projects.installed_package(library.path)
        for project in code.sources.own
    ):
        return True
    prefix = os.path.dirname(os.path.dirname(library.path))
    is_environments = library.path.startswith(("/usr/", "/lib")) or os.path.isdir(f"{prefix}/conda-meta")
    return not (is_environments or "-packages/" in library.path or library.exported("PyEval_EvalCode"))


def _missing_source(code: Code, library: Library) -> str | None:
    files = filter(usercode.is_own_source, library.lines.files())
    return next((it for it in files if code.sources.local(it) is None), None)


def _reason(code: Code, library: Library) -> str | None:
    """Why Step Into cannot land in a library of the user's, and the remedy. None if that is as they wish."""
    if code.may_be_entered(library) or not _is_users_library(code, library):
        return None
    start = f"Step Into has passed over a call into {library.path}, which"
    if not library.elf.debug_file.is_readable(".debug_line"):
        return f"{start} {unbound.lack(library)}. {projects.fix_for_library(library.path)}\n"
    if source := _missing_source(code, library):
        return (
            f"{start} was built from {source}. That file was not found here. Say where it is now, with "
            f'"sourceFileMap": {{"{os.path.dirname(source)}": "FOLDER"}}\n'
        )
    return None


def _entrances(library: Library) -> list[int]:
    """The starts of its functions, without the linker's stubs."""
    text = library.elf.sections.get(".text")
    if text is None or text.size > _MOST_CODE_BYTES:
        return []
    return library.function_starts(library.moved(range(text.address, text.address + text.size)))


class ClosedLibraries:
    """The user's libraries that one Step Into cannot land in. The first call into each is explained."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reasons: dict[Library, str] = {}

    async def watch(self) -> None:
        code = self._target.code
        for library in list(self._target.libraries):
            if library.path not in code.explained and (reason := _reason(code, library)):
                self._reasons[library] = reason
                await self._target.traps.insert(_entrances(library))

    async def explain(self, address: int, needed: set[int]) -> bool:
        """True if the trap that the thread has reached was only for this. The `needed` ones stay."""
        library = self._target.libraries.at(address)
        if library is None or library not in self._reasons or address in needed:
            return False
        self._target.observer.say(self._reasons.pop(library))
        self._target.code.explained.add(library.path)
        await self._target.traps.remove(set(_entrances(library)) - needed)
        return True
