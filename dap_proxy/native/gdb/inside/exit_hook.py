"""Runs inside gdb. When the proxy dies gdb detaches by itself, and this lifts the proxy's traps first."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import gdb

from dap_proxy.arch import cpu


def prepare(operations: Any, module_path: str, journal_path: str) -> None:
    fd = os.open(journal_path, os.O_RDONLY)

    def remove_traps(event: Any) -> None:
        import runpy

        inferior = gdb.selected_inferior()
        traps = runpy.run_path(module_path)["Journal"](fd).remove_traps(inferior.pid)
        for thread in inferior.threads() if traps else ():
            # A thread that runs has no registers.
            with contextlib.suppress(gdb.error):
                tid = thread.ptid[1]
                back = operations.registers(tid)[cpu.PC] - cpu.TRAP_ADVANCE
                if back in traps and operations.has_trapped(tid):
                    operations.set_registers(tid, {cpu.PC: back})

    gdb.events.gdb_exiting.connect(remove_traps)
