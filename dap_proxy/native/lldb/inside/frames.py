"""Frames and their registers."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

import lldb

from dap_proxy.arch import cpu
from dap_proxy.native.inside.datum import Failure as Failure


class Lost(Failure):
    """The proxy may ask again, with the frame's registers."""

    def __init__(self) -> None:
        super().__init__("That frame has returned, or lldb cannot unwind as far.")


def check(error: lldb.SBError) -> None:
    if error.Fail():
        raise Failure(error.GetCString() or "lldb gives no reason.")


def register(frame: lldb.SBFrame, name: str) -> lldb.SBValue:
    return frame.FindRegister(cpu.LLDB_FLAGS if name == cpu.FLAGS else name)


def registers(thread: lldb.SBThread) -> dict[str, int]:
    frame, error, found = thread.GetFrameAtIndex(0), lldb.SBError(), {}
    for name in (*cpu.REGISTERS, cpu.FLAGS):
        found[name] = register(frame, name).GetValueAsUnsigned(error)
        check(error)
    return found


def set_registers(thread: lldb.SBThread, values: dict[str, int]) -> None:
    frame, error = thread.GetFrameAtIndex(0), lldb.SBError()
    pc = values.get(cpu.PC, frame.GetPC())
    for name in values.keys() - {cpu.PC}:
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
        for address in (pc + len(cpu.TRAP_INSTRUCTION), pc):
            thread.GetFrameAtIndex(0).SetPC(address)
        chain = next(_machine_frames(thread))
    return chain


def is_split(place: lldb.SBAddress) -> bool:
    """Whether lldb takes the function's cold part for its start, as it does before version 21."""
    return ".cold" in (place.GetFunction().GetStartAddress().GetSymbol().GetName() or "")


def _at_depth(chain: list[lldb.SBFrame], depth: int) -> lldb.SBFrame:
    return chain[max(len(chain) - 1 - depth, 0)]


def find(thread: lldb.SBThread, sp: int, shares_sp: bool, depth: int) -> lldb.SBFrame | None:
    newest(thread)
    chains = (chain for chain in _machine_frames(thread) if chain[-1].GetSP() == sp)
    chain = next(itertools.islice(chains, shares_sp, None), None)
    return _at_depth(chain, depth) if chain else None


@contextlib.contextmanager
def posing(
    thread: lldb.SBThread, values: dict[str, int], end: int | None, depth: int
) -> Iterator[lldb.SBFrame]:
    """Makes a frame that the proxy has unwound the newest. No call may be made meanwhile."""
    saved = registers(thread)
    try:
        # Stack variables are found from the frame's end, which lldb misjudges in a split function. Moving
        # the register that it reckons from makes up for that.
        for base in ("", cpu.SP, cpu.FRAME_POINTER):
            set_registers(thread, values)
            if base and end and (chain := newest(thread)):
                error = end - chain[-1].GetCFA()
                set_registers(thread, {base: (values.get(base, saved[base]) + error) % 2**64})
            chain = newest(thread)
            if chain and (not end or chain[-1].GetCFA() == end):
                break
        else:
            raise Failure("lldb cannot find the variables of this frame. lldb 21 and gdb can.")
        yield _at_depth(chain, depth)
    finally:
        set_registers(thread, saved)
