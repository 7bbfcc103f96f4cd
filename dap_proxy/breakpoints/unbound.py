"""Why a native breakpoint has not bound, or may not be where it seems, and what to do about it."""

import enum
import functools
import json
import os
import re
from collections.abc import Callable, Sequence

from attrs import frozen

from dap_proxy.binary import names
from dap_proxy.breakpoints import resolving
from dap_proxy.breakpoints.table import Breakpoint, BreakpointKind, BreakpointSpec, Status
from dap_proxy.process.libraries import Library
from dap_proxy.symbols import cython, projects, provenance
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.sources import Location, moved_folders
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target

_DECLARED_MODULE = re.compile(r"\bPyInit_(\w+)|\b(?:PYBIND11|NB|BOOST_PYTHON)_MODULE\s*\(\s*(\w+)")
_IN_PYTHON = "It stops in any Python function of this name."
_WAITS = "It binds as soon as one is."


class Weight(enum.IntEnum):
    """Of several findings, the weightiest is told."""

    UNRELATED = enum.auto()
    # The library goes with the project, but may not hold this file.
    POSSIBLE = enum.auto()
    LIKELY = enum.auto()
    CERTAIN = enum.auto()


@frozen
class _Finding:
    weight: tuple[int, ...]
    text: str


def lack(library: Library) -> str:
    """Why a library has no line tables."""
    elf = library.elf
    if library.lines.size:
        return "has debug information that is damaged, or packed with zstd while libzstd is not installed"
    if elf.debug_link:
        return f"keeps its debug information in {elf.debug_link}, which is missing or from another build"
    return "was stripped" if library.symbols.stripped else "was built without -g"


def warning(library: Library, project: projects.Project | None, source: str | None) -> str | None:
    """A reason to doubt that a library is what the user takes it for."""
    if library.elf.is_replaced:
        return (
            f"{library.path} has been rebuilt or removed since the program loaded it, so lines may not match "
            "the code that runs. Restart to debug the new build."
        )
    is_stale = bool(source and provenance.is_newer(source, library))
    if project and (other := provenance.other_build(project, library, is_stale)):
        return (
            f"The program loads {library.path}, which is another copy than the one built at {other}. "
            "Install the new build, or put its folder first in PYTHONPATH or LD_LIBRARY_PATH."
        )
    if source and is_stale:
        return (
            f"{os.path.basename(source)} is newer than {library.path}, so its lines may not match the "
            "code that runs. Build and install it again."
        )
    if split := provenance.missing_split_file(library.elf):
        return (
            f"{library.name} was built with -gsplit-dwarf, and {split} is gone, so breakpoints and "
            "variables may fail. Keep the build folder, or build without that option."
        )
    return None


def _other_line(library: Library) -> str:
    optimized = " An optimiser removes lines, so build with -O0." if library.is_optimized else ""
    return f"Choose a line that is compiled in.{optimized}"


def _map_entries(recorded: Sequence[str], path: str) -> str:
    entries = (json.dumps(dict([moved_folders(file, path)]), ensure_ascii=False) for file in recorded)
    return " or ".join(dict.fromkeys(f'"sourceFileMap": {entry}' for entry in entries))


class Case:
    """What the libraries have had to say about one breakpoint. Each is examined once, as it loads."""

    def __init__(self, target: Target, spec: BreakpointSpec) -> None:
        self._target = target
        self._spec = spec
        self._file = os.path.basename(spec.name)
        self._finding: _Finding | None = None
        # For the breakpoint once it has bound.
        self.warning = ""

    @functools.cached_property
    def _project(self) -> projects.Project:
        return self._target.code.sources.project(self._spec.name)

    def explain(self) -> str:
        spec = self._spec
        if spec.kind is BreakpointKind.INSTRUCTION:
            return "No library loaded so far has code at this address."
        if spec.kind is BreakpointKind.FUNCTION:
            missing = f"No library loaded so far has a function {spec.name}."
            start = f"{_IN_PYTHON} No native one is loaded so far." if spec.is_python else missing
            return f"{start} {self._finding.text}" if self._finding else start
        unreadable = self._target.libraries.unreadable
        if self._finding and (self._finding.weight[0] >= Weight.LIKELY or not unreadable):
            return self._finding.text
        if unreadable:
            path, why = next(reversed(unreadable.items()))
            return f"It may be in a library that cannot be read, such as {path}. {why}"
        return f"No library loaded so far was built from {self._file} with -g. {_WAITS}"

    def examine(self, library: Library) -> None:
        """Of a library where the breakpoint has not bound."""
        if self._spec.kind is BreakpointKind.LINE:
            self._examine_for_line(library)
        elif self._spec.kind is BreakpointKind.FUNCTION and kind_of(library) is Kind.THIRD_PARTY:
            self._examine_for_function(library)

    def check(self, library: Library, location: Location | None) -> str | None:
        """A warning about a library where it has bound."""
        path = location.path if location else None
        found = warning(library, self._target.code.sources.project(path) if path else None, path)
        self.warning = found or self.warning
        if not self.warning and self._spec.kind is BreakpointKind.LINE and library.is_optimized:
            # This is too common to be worth a line in the console.
            self.warning = (
                f"{library.name} is optimised. Where the compiler has merged this line with another or kept "
                "no record of it, it does not stop. Build with -O0 to stop every time."
            )
        return found

    def _note(self, weight: Weight, text: Callable[[], str], *ranks: int) -> None:
        if self._finding is None or (weight, *ranks) > self._finding.weight:
            self._finding = _Finding((weight, *ranks), text())

    # Functions

    def _examine_for_function(self, library: Library) -> None:
        """A stripped library is under suspicion if it exports names from the function's namespaces."""
        if not library.symbols.stripped:
            return
        scopes = names.words(self._spec.name)[:-1]
        mangled = [f"{len(word)}{word}".encode() for word in scopes]
        depth = 0
        while depth < len(mangled) and library.elf.mentions(".dynstr", b"".join(mangled[: depth + 1])):
            depth += 1
        is_local = projects.installed_package(library.path) is None
        if depth or (is_local and library.exported(f"PyInit_{projects.module_name(library.path)}")):
            self._note(
                Weight.LIKELY if depth else Weight.POSSIBLE,
                lambda: (
                    f"{library.name} {lack(library)}, so it names only the functions that it exports. "
                    f"If this one is in there: {projects.fix_for_library(library.path)}"
                ),
                depth,
                library.elf.stat.st_size,
            )

    # Lines

    def _examine_for_line(self, library: Library) -> None:
        if found := provenance.namesakes(library, self._spec.name):
            self._examine_namesakes(library, found)
        elif kind_of(library) is not Kind.THIRD_PARTY:
            return
        elif not library.elf.debug_file.is_readable(".debug_line"):
            self._examine_bare(library)
        elif self._file.endswith(cython.SUFFIXES):
            self._examine_cython(library)
        elif self._lists_file(library) and self._project.makes(library.path):
            self._note(
                Weight.LIKELY,
                lambda: f"{self._file} was compiled into {library.name} without -g. {self._project.fix}",
            )

    def _examine_namesakes(self, library: Library, found: list[str]) -> None:
        path, sources = self._spec.name, self._target.code.sources
        if resolving.recorded_names(self._target, library, path):
            doubt = self.check(library, Location(path, self._spec.number))
            text = f"{library.name} has no code for this line or a later one. {_other_line(library)}"
            self._note(Weight.CERTAIN, lambda: f"{text} {doubt}" if doubt else text)
            return
        if kind_of(library) is not Kind.THIRD_PARTY:
            return
        matches = sources.matches(path, found)
        candidates = [*matches.moved, *matches.others]
        fitting = [file for file in candidates if provenance.fits(sources, library, file, path)]
        files = fitting or candidates
        if not files:
            return
        built = " and ".join(dict.fromkeys(map(os.path.normpath, files)))
        if len(files) > 1:
            doubt = "and which of them is this file cannot be told"
        else:
            doubt = "whose text differs from this file's" if fitting else "which seems to be another file"
        self._note(
            Weight.LIKELY if fitting else Weight.UNRELATED,
            lambda: (
                ("" if fitting else f"No library loaded so far was built from this {self._file}. ")
                + f"{library.name} was built from {built}, {doubt}. "
                + f"To say that it is this one, add {_map_entries(files, path)}"
            ),
        )

    def _examine_bare(self, library: Library) -> None:
        """A library without line tables cannot say for sure what it was built from."""
        module = projects.module_name(library.path)
        is_named = module in self._declared or module.removeprefix("lib") == self._file.partition(".")[0]
        is_installed = projects.installed_package(library.path) is not None
        is_projects = self._project.makes(library.path)
        if not library.symbols.stripped and resolving.COMPILED.search(self._file):
            if not ((is_projects or not is_installed) and self._lists_file(library)):
                return
            weight = Weight.LIKELY
        elif is_named and (is_projects or not is_installed):
            weight = Weight.LIKELY
        elif is_projects:
            weight = Weight.POSSIBLE
        else:
            return

        def text() -> str:
            if other := warning(library, self._project, None):
                return f"{library.name} {lack(library)}. {other}"
            role = "which holds" if weight is Weight.LIKELY else "which may hold"
            fix = self._project.fix
            if library.elf.debug_link and not is_installed:
                fix = f"Put that build's file in {os.path.dirname(library.path)}."
            return f"{library.path}, {role} {self._file}, {lack(library)}. {fix}"

        # The largest of a project's libraries is the best bet.
        self._note(weight, text, library.elf.stat.st_size)

    def _examine_cython(self, library: Library) -> None:
        if resolving.cython_namesakes(self._target, library, self._spec.name):
            self._note(
                Weight.CERTAIN, lambda: f"{library.name} has no code for this line. {_other_line(library)}"
            )
        for name in cython.generated_names(self._file):
            for file in library.lines.files_called(name):
                if self._target.code.sources.local(file):
                    text = (
                        f"{library.name} has no code for this line, or was built from another {self._file}."
                    )
                else:
                    text = (
                        f"{library.name} was built from {file}, which Cython generated and which is gone. "
                        "Build in place, so that it stays: pip install --no-build-isolation -e ."
                    )
                self._note(Weight.LIKELY, functools.partial(str, text))

    def _lists_file(self, library: Library) -> bool:
        """Even without -g, the symbol table names each file that was compiled."""
        name = os.fsencode(self._file)
        return library.elf.mentions(
            ".strtab", b"\0" + name + b"\0", b"_I_" + name + b"\0", b"/" + name + b"\0"
        )

    @functools.cached_property
    def _declared(self) -> set[str]:
        text = "\n".join(self._target.code.sources.text(self._spec.name))
        return {one or other for one, other in _DECLARED_MODULE.findall(text)}


def title(spec: BreakpointSpec) -> str:
    return f"The breakpoint at {spec.name}" + (f":{spec.number}" if spec.kind is BreakpointKind.LINE else "")


def heading(spec: BreakpointSpec) -> str:
    return f"{title(spec)} never bound."


def at_exit(target: Target, breakpoint: Breakpoint) -> str | None:
    spec, status = breakpoint.spec, breakpoint.status
    reason = status.message
    if status.verified:
        # Only a stop proves that there is a Python function of that name.
        always_stops = not (spec.condition or spec.hit_condition or spec.log_message)
        if not (reason.startswith(_IN_PYTHON) and always_stops) or breakpoint.has_stopped_python:
            return None
        reason = reason.replace(_IN_PYTHON, "No Python function of this name was called.")
    elif status == Status.pending() or breakpoint.has_bound:
        return None
    reason = reason.replace(" loaded so far", " loaded").replace("one is loaded", "one was loaded")
    if reason.endswith(_WAITS):
        fix = target.code.sources.project(spec.name).fix
        reason = reason.removesuffix(_WAITS) + f"Check that the program imports it. If it does: {fix}"
    return f"{heading(spec)} {reason}\n"
