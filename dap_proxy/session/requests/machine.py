"""Memory, disassembly and the module list."""

import base64
import binascii
import re

from dap_proxy.arch import cpu
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import Instruction
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.modules import describe_module
from dap_proxy.session.session import Family, Needs, Session
from dap_proxy.stepping.targets import callee_name
from dap_proxy.target.target import Target

requests = Family()

MOST_BYTES = 1 << 20
MOST_INSTRUCTIONS = 2000


def _sites_in(target: Target, address: int, size: int) -> list[int]:
    return [site for site in target.sites.addresses() if -len(cpu.TRAP_INSTRUCTION) < site - address < size]


def _original(target: Target, address: int, size: int) -> bytes:
    """Memory without the breakpoints in it."""
    data = bytearray(target.process.read_some(address, size))
    for site in _sites_in(target, address, len(data)):
        for at, byte in enumerate(target.original_code(site), site - address):
            if 0 <= at < len(data):
                data[at] = byte
    return bytes(data)


@requests.handles("readMemory", Needs.STOP, "supportsReadMemoryRequest")
async def read_memory(session: Session, arguments: Arguments) -> Json:
    address, count = arguments.address("memoryReference"), arguments.count("count")
    if count > MOST_BYTES:
        raise UserError(f'"count" is above the limit of {MOST_BYTES} bytes. Read in pieces.')
    data = _original(session.runner.target, address, count)
    return {
        "address": f"{address:#x}",
        "data": base64.b64encode(data).decode(),
        "unreadableBytes": count - len(data),
    }


@requests.handles("writeMemory", Needs.STOP, "supportsWriteMemoryRequest")
async def write_memory(session: Session, arguments: Arguments) -> Json:
    try:
        data = base64.b64decode(arguments.need("data", str), validate=True)
    except (binascii.Error, ValueError) as error:
        raise UserError('"data" must be base64.') from error
    target, address = session.runner.target, arguments.address("memoryReference")
    if _sites_in(target, address, len(data)):
        raise UserError("A breakpoint is in that memory. Remove it first.")
    if len(target.live.read_some(address, len(data))) < len(data):
        raise UserError(f"The memory at {address:#x} cannot be written: not all of it is mapped.")
    target.live.write(address, data)
    await target.threads.halt()
    await target.native.write_memory(address, data)
    return {"bytesWritten": len(data)}


async def _from(target: Target, address: int, count: int) -> list[Instruction]:
    count = min(count, len(target.process.read_some(address, count * cpu.LONGEST_INSTRUCTION)))
    while count:
        try:
            return await target.native.disassemble(address, count)
        except Ended:
            raise
        except UserError:
            count //= 2
    return []


async def _before(target: Target, address: int, count: int) -> list[Instruction]:
    """x86-64 cannot be decoded backwards, so this decodes forwards from the starts of earlier functions."""
    found: list[Instruction] = []
    library = target.libraries.at(address)
    while library and len(found) < count:
        starts = library.function_starts(range(library.span.start, address))[-1:]
        if not starts:
            break
        # Decoding falls into step within a few instructions, so a long function is entered part-way.
        start = max(starts[0], address - (count + 16) * cpu.LONGEST_INSTRUCTION)
        found[:0] = [each for each in await _from(target, start, address - start) if each.address < address]
        address = start
    return found[-count:] if count else []


@requests.handles("disassemble", Needs.STOP, "supportsDisassembleRequest")
async def disassemble(session: Session, arguments: Arguments) -> Json:
    target, address = session.runner.target, arguments.address("memoryReference")
    first, count = arguments.get("instructionOffset", int, 0), arguments.count("instructionCount")
    if max(count, abs(first)) > MOST_INSTRUCTIONS:
        raise UserError(f"A request may span {MOST_INSTRUCTIONS} instructions. Disassemble in pieces.")
    before, after = (
        await _before(target, address, max(-first, 0)),
        await _from(target, address, max(first + count, 0)),
    )
    known = dict(enumerate(before + after, -len(before)))
    low, high = (
        (before or after or [Instruction(address, 0, "")])[0],
        (after or [Instruction(address, 0, "")])[-1],
    )
    instructions = []
    for index in range(first, first + count):
        if index in known:
            instructions.append(await _describe(session, target, known[index]))
        else:
            at = (
                low.address + index + len(before)
                if index < 0
                else high.address + high.size + index - len(after)
            )
            instructions.append(
                {"address": f"{max(at, 0):#x}", "instruction": "??", "presentationHint": "invalid"}
            )
    return {"instructions": instructions}


def _with_callee(library: Library | None, instruction: Instruction) -> str:
    """A debugger gives a mangled name, a stub's, or none."""
    name = callee_name(library, instruction.address) if library and cpu.is_call(instruction.text) else None
    return f"{re.split(r'[<;]', instruction.text)[0].rstrip()} <{name}>" if name else instruction.text


async def _describe(session: Session, target: Target, instruction: Instruction) -> Json:
    address, library = instruction.address, target.libraries.at(instruction.address)
    result = {
        "address": f"{address:#x}",
        "instruction": _with_callee(library, instruction),
        "instructionBytes": _original(target, address, instruction.size).hex(" "),
    }
    if library and (name := library.symbols.name_at(address - library.bias)):
        result["symbol"] = name
    chain = (
        await target.code.places(library, address) if library and target.code.has_user_code(library) else []
    )
    if chain and (location := target.code.sources.location(chain[0].file, chain[0].line)):
        position = session.editor.position(location)
        return {**result, "location": position["source"], "line": position["line"]}
    return result


@requests.handles("modules", Needs.PROGRAM, "supportsModulesRequest")
async def modules(session: Session, arguments: Arguments) -> Json:
    target, start = session.runner.target, arguments.count("startModule")
    libraries = list(target.libraries)
    page = libraries[start:][: arguments.count("moduleCount") or None]
    return {
        "modules": [describe_module(library, library in target.code.loaded) for library in page],
        "totalModules": len(libraries),
    }
