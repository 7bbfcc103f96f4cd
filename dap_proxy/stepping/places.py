"""The addresses at which a step may end, worked out from the stack and the line tables."""

import itertools

from attrs import frozen

from dap_proxy.inspection.stacks import Stack
from dap_proxy.process.backtrace import MachineFrame
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import Code, kind_of
from dap_proxy.symbols.frames import Frame, NativeFrame, Note, PythonFrame
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.target import Target


@frozen
class Exit:
    """A return address, and the frame that a return to it comes back to."""

    sp: int
    frame: Frame


def is_stoppable(code: Code, frame: Frame) -> bool:
    return not isinstance(frame, Note) and code.is_stoppable(frame.kind)


def extent(machine: MachineFrame) -> list[range]:
    """The code of the frame's function, and then the part that the compiler has moved away as cold."""
    return machine.library.function_parts(machine.lookup_pc) if machine.library else []


def statements(
    code: Code, frame: NativeFrame, but: Location | None, without_prologue: bool
) -> tuple[set[int], set[int]]:
    """Where the statements of the frame's function begin, and the addresses of all its other rows."""
    library, sources, spans = frame.machine.library, code.sources, extent(frame.machine)
    rows = [row for span in spans for row in library.rows(span)] if library and frame.place else []
    locate = sources.statement if frame.kind is Kind.USER else sources.location
    places = [(row.address, locate(row.file, row.line)) for row in rows if row.is_statement]
    found = {address for address, place in places if place and place != but}
    # A statement may begin with inlined library code, and have no row of its own before that.
    found.update(
        row.address
        for before, row in itertools.pairwise(rows)
        if sources.is_user(before.file) and not sources.is_user(row.file)
    )
    if library and spans and without_prologue and frame.kind is Kind.USER:
        body = min(code.entries(library, spans[0]), default=spans[0].start)
        found -= set(range(spans[0].start, body))
    return found, {row.address for row in rows} - found


def _is_interpreter(target: Target, machine: MachineFrame, caller: PythonFrame) -> bool:
    """Not a module such as ctypes, which may have let go of the GIL."""
    if machine.library is not target.interpreter_library or not caller.raw:
        return False
    holds_caller = machine.sp <= caller.raw.anchor < (machine.cfa or 0)
    return kind_of(machine.library) is Kind.INTERPRETER or holds_caller


def exits(target: Target, stack: Stack, start: Frame) -> dict[int, Exit]:
    """The returns to the nearest native caller worth a stop, and to the Python code beyond it."""
    frames = stack.frames[stack.frames.index(start) + 1 :]
    own = start.machine if isinstance(start, NativeFrame) else None
    outer = [it for it in frames if not (isinstance(it, NativeFrame) and it.machine is own)]
    worthy = [it for it in outer if is_stoppable(target.code, it)]
    caller = worthy[0] if worthy and isinstance(worthy[0], NativeFrame) else None
    found = {caller.machine.pc: Exit(caller.machine.sp, caller)} if caller else {}
    # An exception, a panic or a longjmp may skip that caller.
    python = next((it for it in outer if isinstance(it, PythonFrame)), None)
    if own and python and not (caller and outer.index(python) < outer.index(caller)):
        inside = [it for it in outer[: outer.index(python)] if isinstance(it, NativeFrame) and it in worthy]
        older = stack.machine[stack.machine.index(inside[-1].machine if inside else own) + 1 :]
        if back := next((it for it in older if _is_interpreter(target, it, python)), None):
            found.setdefault(back.pc, Exit(back.sp, python))
    return found


def runtime_functions(target: Target, stack: Stack, names: tuple[str, ...]) -> dict[int, str]:
    """By address. A library of the user's may have a private copy of the C++ runtime."""
    on_stack, found = {machine.library for machine in stack.machine}, {}
    for library, name in itertools.product(target.libraries, names):
        is_users = library in on_stack and target.code.has_user_code(library)
        if address := library.defined(name) if is_users else library.exported(name):
            found[address] = name
    return found


def same_line(library: Library, address: int) -> set[int]:
    """A generated wrapper has many statements, all on one line of the user's."""
    function = library.function(address)
    rows = library.rows(function) if function and library.lines.size else []
    line = next((row[1:3] for row in rows if row.address == address), None)
    return {row.address for row in rows if row[1:3] == line}
