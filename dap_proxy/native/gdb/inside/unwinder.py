"""Runs inside gdb: unwinds the functions that the proxy has generated, and the frames that it has unwound."""

from __future__ import annotations

from typing import Any

import gdb
from gdb.unwinder import Unwinder, register_unwinder

from dap_proxy.arch import cpu


class _FrameId:
    def __init__(self, sp: gdb.Value, pc: gdb.Value) -> None:
        self.sp, self.pc = sp, pc


class _Generated(Unwinder):
    def __init__(self, span: range) -> None:
        super().__init__("dap-proxy")
        self._span = span

    def __call__(self, pending_frame: Any) -> Any:
        pc = pending_frame.read_register(cpu.PC)
        if int(pc) not in self._span:
            return None
        saved = {name: pending_frame.read_register(name) for name in cpu.CALLEE_SAVED}
        base = int(saved[cpu.FRAME_POINTER])
        record = bytes(gdb.selected_inferior().read_memory(base, 16))
        words = {cpu.FRAME_POINTER: record[:8], cpu.PC: record[8:], cpu.SP: (base + 16).to_bytes(8, "little")}
        saved.update((name, gdb.Value(word, saved[name].type)) for name, word in words.items())
        result = pending_frame.create_unwind_info(_FrameId(saved[cpu.SP], pc))
        for name, value in saved.items():
            result.add_saved_register(name, value)
        return result


class _Known(Unwinder):
    def __init__(self) -> None:
        super().__init__("dap-proxy-known")
        # By a frame's sp and pc, the registers of its caller.
        self.callers: dict[tuple[int, int], dict[str, int]] = {}
        self.enabled = False

    def __call__(self, pending_frame: Any) -> Any:
        sp, pc = pending_frame.read_register(cpu.SP), pending_frame.read_register(cpu.PC)
        if not (caller := self.callers.get((int(sp), int(pc)))):
            return None
        saved = {
            name: gdb.Value(caller[name].to_bytes(8, "little"), (pc if name == cpu.PC else sp).type)
            for name in cpu.CALLEE_SAVED
            if name in caller
        }
        result = pending_frame.create_unwind_info(_FrameId(saved[cpu.SP], pc))
        for name, value in saved.items():
            result.add_saved_register(name, value)
        return result


_known = _Known()


def know(frames: list[list[dict[str, int]]]) -> None:
    """Each item has the registers of a frame and those of its caller."""
    callers = {(own[cpu.SP], own[cpu.PC]): caller for own, caller in frames}
    if callers != _known.callers:
        _known.callers, _known.enabled = callers, bool(callers)
        register_unwinder(None, _known, replace=True)
        gdb.invalidate_cached_frames()


def add(start: int, stop: int) -> None:
    register_unwinder(None, _Generated(range(start, stop)), replace=True)
