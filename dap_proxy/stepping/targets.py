"""The calls that Step Into Target offers."""

import itertools

from attrs import frozen

from dap_proxy.arch import branches, cpu
from dap_proxy.binary.names import demangle, qualified
from dap_proxy.binary.relocations import imported_name
from dap_proxy.process.libraries import Library
from dap_proxy.stepping import places
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.target.target import Target

_BATCH = 32


@frozen
class Call:
    """The places are addresses in a native frame, and offsets into the bytecode in a Python one."""

    name: str
    # The call instruction, or 0 if the frame stands at it.
    start: int
    # The instruction after it.
    stop: int


def callee_name(library: Library, address: int) -> str | None:
    """The function that the call at this address names, also through the linker's table."""

    def code_at(place: int) -> bytes:
        return library.elf.read_loaded(place - library.bias, branches.STUB_BYTES)

    callee = branches.call_target(address, code_at(address))
    if callee and (name := library.symbols.name_at(callee - library.bias)):
        return qualified(name)
    slot = branches.slot(callee or address, code_at(callee or address))
    symbol = imported_name(library.elf, slot - library.bias) if slot else None
    return qualified(demangle(symbol)) if symbol else None


async def native_calls(target: Target, frame: NativeFrame) -> list[Call]:
    """Those from the frame's place up to the next line."""
    machine, library = frame.machine, frame.machine.library
    span = next((it for it in places.extent(machine) if machine.pc in it), None)
    if not (library and span and frame.location):
        return []
    lines = ((row.address, target.code.sources.statement(row.file, row.line)) for row in library.rows(span))
    later = (at for at, place in lines if at > machine.pc and place not in (None, frame.location))
    address, end, calls = machine.pc, next(later, span.stop), []
    while address < end:
        batch = await target.native.disassemble(address, _BATCH)
        for each in itertools.takewhile(lambda it: it.address < end, batch):
            if cpu.is_call(each.text):
                name = callee_name(library, each.address) or "(a call through a pointer)"
                start = 0 if each.address == machine.pc else each.address
                calls.append(Call(name, start, each.address + each.size))
        address = batch[-1].address + batch[-1].size
    return calls
