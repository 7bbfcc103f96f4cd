"""The kernel's `user_regs_struct`, as ptrace reads and writes it."""

import errno
import struct

from dap_proxy.arch import cpu

_FIELDS = (
    *("r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi"),
    *("orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs"),
)
LAYOUT = struct.Struct(f"<{len(_FIELDS)}Q")
RESULT_OFFSET = 8 * _FIELDS.index(cpu.RESULT)


def general_registers(data: bytes) -> dict[str, int]:
    return {
        name: value for name, value in zip(_FIELDS, LAYOUT.unpack(data), strict=True) if name in cpu.REGISTERS
    }


def is_broken_off(data: bytes) -> bool:
    """Whether the thread was in a system call that the stop has made fail with EINTR."""
    values = dict(zip(_FIELDS, LAYOUT.unpack(data), strict=True))
    return values["orig_rax"] in cpu.NEVER_RESTARTED and values[cpu.RESULT] == -errno.EINTR % 2**64
