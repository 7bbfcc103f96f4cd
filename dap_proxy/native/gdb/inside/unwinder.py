"""Runs inside gdb: unwinds the functions that the proxy has generated, by their frame pointer."""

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


def add(start: int, stop: int) -> None:
    register_unwinder(None, _Generated(range(start, stop)), replace=True)
