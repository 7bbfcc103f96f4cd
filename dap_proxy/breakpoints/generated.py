"""Breakpoints in Python functions that Cython or a JIT compiler such as Numba has compiled."""

from pathlib import PurePath

from dap_proxy.binary.names import qualified
from dap_proxy.breakpoints import resolving
from dap_proxy.breakpoints.resolving import Binding
from dap_proxy.breakpoints.table import BreakpointSpec
from dap_proxy.process.libraries import JitObject, Library
from dap_proxy.symbols import cython, projects
from dap_proxy.symbols.sources import Location
from dap_proxy.target.target import Target


def _line_with_text(target: Target, spec: BreakpointSpec) -> int:
    lines = enumerate(target.code.sources.text(spec.name), 1)
    later = (at for at, text in lines if at >= spec.number and text.strip()[:1] not in ("", "#"))
    return next(later, spec.number)


async def resolve(target: Target, library: Library, spec: BreakpointSpec) -> list[Binding]:
    """In a JIT's code it moves on to no later line, since the lines between may run in the interpreter."""
    if projects.module_name(library.path) == PurePath(spec.name).stem:
        return await resolving.cython_line(target, library, spec)
    if not isinstance(library, JitObject):
        return []
    wanted = _line_with_text(target, spec)
    return [
        Binding(address, Location(spec.name, line))
        for file in resolving.recorded_names(target, library, spec.name)
        for address, line in resolving.from_line_table(library, file, wanted)
        if line == wanted
    ]


def obstacle(target: Target, library: Library, spec: BreakpointSpec) -> str | None:
    """Why a breakpoint cannot stop, if the library is its function as Numba has compiled it."""
    if not isinstance(library, JitObject):
        return None
    function = cython.function_at(target.code.sources.text(spec.name), _line_with_text(target, spec))
    symbols, modules = library.symbols, {"__main__", PurePath(spec.name).stem}
    # Numba names a function as C++ would, with its module for a namespace.
    names = (qualified(symbols.name_at(start) or "") for start in symbols.functions_named(function))
    if not any(modules.intersection(name.split("::")[:-1]) for name in names):
        return None
    if library.lines.size:
        return (
            f"Numba has optimised this line of {function} away. Set NUMBA_OPT=0 in the program's environment."
        )
    return (
        f"Numba has compiled {function} without debug information. Write @njit(debug=True), or set "
        "NUMBA_DISABLE_JIT=1 in the program's environment."
    )
