"""The kernel's `user_regs_struct`, as ptrace reads and writes it, and the state of a system call in it."""

import struct

from dap_proxy.arch.x86_64 import cpu
from dap_proxy.arch.x86_64.cpu import Syscall

_FIELDS = (
    *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi"),
    *("orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs"),
)
_LAYOUT = struct.Struct(f"<{len(_FIELDS)}Q")
SIZE = _LAYOUT.size
_NO_SYSCALL = 2**64 - 1
# What the kernel leaves as the result of a system call that it means to restart.
RESTARTS = tuple(2**64 - code for code in (512, 513, 514, 516))
# After a signal handler it does so with these if the handler has SA_RESTART, in any case, and not at all.
RESTART_IF_ASKED, RESTART_ALWAYS, RESTART_UNLESS_HANDLED = RESTARTS[:3]
# Whether the kernel still tells of a halted thread's system call, and of its first argument.
REMEMBERS_SYSCALL = True


def unpack(data: bytes) -> dict[str, int]:
    return dict(zip(_FIELDS, _LAYOUT.unpack(data), strict=True))


def pack(values: dict[str, int]) -> bytes:
    return _LAYOUT.pack(*map(values.__getitem__, _FIELDS))


def general_registers(values: dict[str, int]) -> dict[str, int]:
    return {name: values[name] for name in (*cpu.REGISTERS, cpu.FLAGS)}


def last_syscall(values: dict[str, int]) -> int:
    """The number of the call that the thread is leaving, if it is leaving one."""
    return values["orig_rax"]


def restarting(registers: dict[str, int], first_argument: int | None) -> dict[str, int]:
    """The changes that have a failed system call made again. Empty if that needs its first argument."""
    return {cpu.RESULT: RESTART_UNLESS_HANDLED}


def outside_syscall(changes: dict[str, int]) -> dict[str, int]:
    """Keeps the kernel from restarting a system call at a new program counter."""
    return {**changes, "orig_rax": _NO_SYSCALL} if cpu.PC in changes else changes


def rewound(registers: dict[str, int], number: int) -> dict[str, int]:
    """The registers with which a thread makes its interrupted system call again, as the kernel would."""
    # This one is restarted through another system call, which knows how much of the timeout is left.
    again = Syscall.RESTART_SYSCALL if registers[cpu.RESULT] == RESTARTS[-1] else number
    return {**registers, cpu.SYSCALL_NUMBER: again, cpu.PC: registers[cpu.PC] - len(cpu.SYSCALL_INSTRUCTION)}


def before_syscall(values: dict[str, int]) -> dict[str, int]:
    """The general registers, rewound if the stop has interrupted a system call."""
    is_interrupted = values["orig_rax"] != _NO_SYSCALL and values[cpu.RESULT] in RESTARTS
    registers = general_registers(values)
    return rewound(registers, values["orig_rax"]) if is_interrupted else registers
