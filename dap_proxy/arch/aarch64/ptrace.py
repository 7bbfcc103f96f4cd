"""The kernel's `user_pt_regs`, as ptrace reads and writes it, and the state of a system call in it.

Before a thread stops, the kernel has already put it back in front of a call that is to be restarted. If a
debugger then moves it elsewhere, the kernel leaves it there. It then forgets the call, so the first
argument of one that has failed is lost.
"""

import struct

from dap_proxy.arch.aarch64 import cpu

_FIELDS = (*cpu.REGISTERS, cpu.FLAGS)
_LAYOUT = struct.Struct(f"<{len(_FIELDS)}Q")
SIZE = _LAYOUT.size
# No thread is seen with such a result.
RESTARTS: tuple[int, ...] = ()
RESTART_IF_ASKED, RESTART_ALWAYS, RESTART_UNLESS_HANDLED = (2**64 - code for code in (512, 513, 514))
REMEMBERS_SYSCALL = False


def unpack(data: bytes) -> dict[str, int]:
    return dict(zip(_FIELDS, _LAYOUT.unpack(data), strict=True))


def pack(values: dict[str, int]) -> bytes:
    return _LAYOUT.pack(*map(values.__getitem__, _FIELDS))


def general_registers(values: dict[str, int]) -> dict[str, int]:
    return values


def last_syscall(values: dict[str, int]) -> int:
    return values[cpu.SYSCALL_NUMBER]


def restarting(registers: dict[str, int], first_argument: int | None) -> dict[str, int]:
    if first_argument is None:
        return {}
    return {cpu.RESULT: first_argument, cpu.PC: registers[cpu.PC] - len(cpu.SYSCALL_INSTRUCTION)}


def before_syscall(values: dict[str, int]) -> dict[str, int]:
    return values


def outside_syscall(changes: dict[str, int]) -> dict[str, int]:
    return changes
