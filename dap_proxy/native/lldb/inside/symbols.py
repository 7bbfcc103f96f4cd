"""Places in the code. Each look-up is confined to one library."""

from __future__ import annotations

import os

import lldb

from dap_proxy.arch import cpu

from .frames import Failure, inlined_blocks, is_split

_PAGE = 4096


def ensure_module(target: lldb.SBTarget, path: str, address: int, bias: int) -> bool:
    """True if lldb had another file there, or none."""
    known = target.ResolveLoadAddress(address).GetModule()
    name = file_path(known.GetFileSpec())
    if os.path.exists(path) and not (os.path.exists(name) and os.path.samefile(name, path)):
        if known.IsValid():
            target.ClearModuleLoadAddress(known)
        target.SetModuleLoadAddress(target.AddModule(path, None, None), bias)
        return True
    return False


def add_debug_file(target: lldb.SBTarget, path: str, address: int) -> None:
    """For the module at an address, unless lldb has found the file by itself."""
    known = file_path(target.ResolveLoadAddress(address).GetModule().GetSymbolFileSpec())
    if os.path.exists(path) and not (os.path.exists(known) and os.path.samefile(known, path)):
        # This name needs no quoting.
        command = f"target symbols add /proc/{os.getpid()}/fd/{os.open(path, os.O_RDONLY)}"
        target.GetDebugger().GetCommandInterpreter().HandleCommand(command, lldb.SBCommandReturnObject())


def _only(module: lldb.SBModule) -> lldb.SBFileSpecList:
    files = lldb.SBFileSpecList()
    files.Append(module.GetFileSpec())
    return files


def _addresses(target: lldb.SBTarget, made: lldb.SBBreakpoint) -> list[int]:
    found = {made.GetLocationAtIndex(index).GetLoadAddress() for index in range(made.GetNumLocations())}
    target.BreakpointDelete(made.GetID())
    return sorted(found - {lldb.LLDB_INVALID_ADDRESS})


def resolve_line(target: lldb.SBTarget, module: lldb.SBModule, file: str, line: int) -> list[int]:
    source = lldb.SBFileSpec(file, False)

    def at(line: int) -> list[int]:
        return _addresses(target, target.BreakpointCreateByLocation(source, line, 0, 0, _only(module), True))

    if found := at(line):
        return found
    # lldb does not move on to the next function from a line between two.
    units = map(module.GetCompileUnitAtIndex, range(module.GetNumCompileUnits()))
    entries = (unit.GetLineEntryAtIndex(unit.FindLineEntryIndex(0, line, source, False)) for unit in units)
    later = [entry.GetLine() for entry in entries if entry.IsValid()]
    return at(min(later)) if later else []


def _hot_entry(target: lldb.SBTarget, address: int, name: str) -> int:
    """The real entry, where lldb has taken the cold part of the named function for it."""
    place = target.ResolveLoadAddress(address)
    function = place.GetFunction()
    if not is_split(place) or name.partition("(")[0] not in (function.GetName() or ""):
        return address
    cold = function.GetStartAddress().GetSymbol()
    hot = place.GetModule().FindSymbol((cold.GetMangledName() or cold.GetName()).partition(".cold")[0])
    return int(hot.GetStartAddress().GetLoadAddress(target)) if hot.IsValid() else address


def resolve_function(target: lldb.SBTarget, module: lldb.SBModule, name: str) -> list[int]:
    made = target.BreakpointCreateByName(
        name, lldb.eFunctionNameTypeAuto, _only(module), lldb.SBFileSpecList()
    )
    found = _addresses(target, made)
    if name.isidentifier():
        # gcc gives a static template no mangled name, and lldb then knows it only with its arguments.
        made = target.BreakpointCreateByRegex(f"^{name}<[^(]*>$", _only(module), lldb.SBFileSpecList())
        found += _addresses(target, made)
    return sorted({_hot_entry(target, address, name) for address in found})


def file_path(file: lldb.SBFileSpec) -> str:
    return os.path.join(file.GetDirectory() or "", file.GetFilename() or "")


def _name(name: str | None) -> str:
    """lldb puts `::` before a global function that has no mangled name."""
    return (name or "").removeprefix("::")


def describe(target: lldb.SBTarget, address: int) -> list[tuple[str, str, int]]:
    place = target.ResolveLoadAddress(address)
    entry = place.GetLineEntry()
    if not entry.GetFileSpec().IsValid():
        return []
    chain, file, line = [], file_path(entry.GetFileSpec()), entry.GetLine()
    for block in inlined_blocks(place.GetBlock()):
        chain.append((_name(block.GetInlinedName()), file, line))
        file, line = file_path(block.GetInlinedCallSiteFile()), block.GetInlinedCallSiteLine()
    return [*chain, (_name(place.GetFunction().GetName()), file, line)]


def starts_row(target: lldb.SBTarget, address: int) -> bool:
    start = target.ResolveLoadAddress(address).GetLineEntry().GetStartAddress()
    return bool(start.GetLoadAddress(target) == address)


def disassemble(target: lldb.SBTarget, address: int, count: int) -> list[tuple[int, int, str]]:
    code, end = b"", address + count * cpu.LONGEST_INSTRUCTION
    while (start := address + len(code)) < end:
        size = min(end, (start | _PAGE - 1) + 1) - start
        # A core file leaves out code, which the target reads from the library's file.
        part = target.GetProcess().ReadMemory(start, size, lldb.SBError()) or target.ReadMemory(
            target.ResolveLoadAddress(start), size, lldb.SBError()
        )
        if not part:
            break
        code += part
    if not code:
        raise Failure(f"Cannot access memory at address {address:#x}")
    found = []
    for each in list(target.GetInstructions(lldb.SBAddress(lldb.SBSection(), address), code))[:count]:
        text = f"{each.GetMnemonic(target) or '(bad)':6} {each.GetOperands(target) or ''}".rstrip()
        found.append((address, each.GetByteSize(), text))
        address += each.GetByteSize()
    return found
