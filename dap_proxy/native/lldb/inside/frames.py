"""Frames, their registers and the variables in their scope."""

from __future__ import annotations

import re
from collections.abc import Iterator

import lldb

_REGISTERS = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "rip", "eflags"]
_REGISTERS += [f"r{number}" for number in range(8, 16)]
_HIDDEN = re.compile(r"__for_|__(range|begin|end)\d*$|__(PRETTY_FUNCTION|FUNCTION|func|in_chrg)_*$")


class Failure(Exception):
    """Its text is for the user."""


def check(error: lldb.SBError) -> None:
    if error.Fail():
        raise Failure(error.GetCString() or "lldb gives no reason.")


def register(frame: lldb.SBFrame, name: str) -> lldb.SBValue:
    return frame.FindRegister("rflags" if name == "eflags" else name)


def registers(thread: lldb.SBThread) -> dict[str, int]:
    frame, error, found = thread.GetFrameAtIndex(0), lldb.SBError(), {}
    for name in _REGISTERS:
        found[name] = register(frame, name).GetValueAsUnsigned(error)
        check(error)
    return found


def set_registers(thread: lldb.SBThread, values: dict[str, int]) -> None:
    frame, error = thread.GetFrameAtIndex(0), lldb.SBError()
    pc = values.get("rip", frame.GetPC())
    for name in values.keys() - {"rip"}:
        register(frame, name).SetValueFromCString(hex(values[name]), error)
        check(error)
    # This also makes lldb drop the frames that it has unwound.
    if not frame.SetPC(pc):
        raise Failure("lldb cannot set the registers.")


def inlined_blocks(block: lldb.SBBlock) -> Iterator[lldb.SBBlock]:
    """The inlined calls around a block, innermost first."""
    block = block.GetContainingInlinedBlock()
    while block.IsValid():
        yield block
        block = block.GetParent().GetContainingInlinedBlock()


def _machine_frames(thread: lldb.SBThread) -> Iterator[list[lldb.SBFrame]]:
    chain, index = [], 0
    while (frame := thread.GetFrameAtIndex(index)).IsValid():
        index += 1
        if not frame.IsArtificial():
            chain.append(frame)
            if not frame.IsInlined():
                yield chain
                chain = []


def newest(thread: lldb.SBThread) -> list[lldb.SBFrame]:
    """The newest machine frame as its chain of inlined calls, innermost first."""
    chain = next(_machine_frames(thread), [])
    if chain and len(chain) <= len(list(inlined_blocks(chain[0].GetPCAddress().GetBlock()))):
        # lldb hides inlined calls that start at the pc, until it sees the thread at another.
        pc = chain[0].GetPC()
        for address in (pc + 1, pc):
            thread.GetFrameAtIndex(0).SetPC(address)
        chain = next(_machine_frames(thread))
    return chain


def find(thread: lldb.SBThread, sp: int, depth: int) -> lldb.SBFrame:
    newest(thread)
    for chain in _machine_frames(thread):
        if chain[-1].GetSP() == sp:
            return chain[max(len(chain) - 1 - depth, 0)]
    raise Failure("That frame has returned, or lldb cannot unwind as far.")


def variables(frame: lldb.SBFrame) -> dict[str, lldb.SBValue]:
    """Arguments first. Leaves out a variable whose declaration is yet to come, since it holds garbage."""
    line = frame.GetLineEntry().GetLine()
    found: dict[str, tuple[int, lldb.SBValue]] = {}
    block = frame.GetBlock()
    while block.IsValid():
        for value in block.GetVariables(frame, True, True, True, lldb.eNoDynamicValues):
            is_argument = value.GetValueType() == lldb.eValueTypeVariableArgument
            declared = -1 if is_argument else value.GetDeclaration().GetLine()
            name = (value.GetName() or "").rpartition("::")[2]
            if name and not _HIDDEN.match(name) and (declared <= line or not line):
                found.setdefault(name, (declared, value))
        if block.IsInlined():
            break
        block = block.GetParent()
    return {name: value for name, (_, value) in sorted(found.items(), key=lambda each: each[1][0])}
