"""Takes arm64's branch target identification (BTI) off the page of the program's entry point.

To pass a breakpoint, gdb runs a copy of its instruction there. If the thread has just come through a function
pointer into a library that is built without BTI, that copy is no landing pad, and would raise SIGILL.
"""

import mmap
import struct

from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.elf import PAGE
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.process import AT_ENTRY
from dap_proxy.target.calls import Calls

_NT_GNU_PROPERTY, _AARCH64_FEATURES, _BTI = 5, struct.pack("<2I", 0xC0000000, 4), 1
# gdb's copies lie within so many bytes of the entry point.
_REACH = 32


def _is_guarded(library: Library) -> bool:
    bodies = (body for name, kind, body in library.elf.notes() if (name, kind) == (b"GNU", _NT_GNU_PROPERTY))
    features = (body.partition(_AARCH64_FEATURES)[2] for body in bodies)
    return any(each and each[0] & _BTI for each in features)


async def unguard(native: Debugger, process: LiveProcess, libraries: Libraries, calls: Calls) -> None:
    """The main thread must be halted, and the C library loaded."""
    entry = process.auxiliary_vector().get(AT_ENTRY, 0)
    if native.steps_at_entry and (program := libraries.at(entry)) and _is_guarded(program):
        start, protection = entry & -PAGE, mmap.PROT_READ | mmap.PROT_EXEC
        try:
            await calls.syscall(process.pid, Syscall.MPROTECT, start, entry + _REACH - start, protection)
        except UserError:
            native.step_in_place()
