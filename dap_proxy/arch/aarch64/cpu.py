"""The facts about arm64 Linux. `x86_64.cpu` explains each name."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence

NAME, ELF_MACHINE = "arm64", 183
RELOCATIONS = {257: (8, False), 258: (4, False), 260: (8, True), 261: (4, True)}
LOADER = "/lib/ld-linux-aarch64.so.1"
ADDRESS_BITS = 48
# Pointer authentication signs a return address in the bits above those.
CODE_MASK = (1 << ADDRESS_BITS) - 1
IS_CHAR_SIGNED = False
GLIBC_VERSION, MUTEX_BYTES, THREAD_ID_OFFSET = "GLIBC_2.17", 48, 208

PC, SP, FRAME_POINTER, RESULT, FLAGS = "pc", "sp", "x29", "x0", "cpsr"
LLDB_FLAGS = FLAGS
GDB_RETURNS_TO_ENTRY = True
LINK: str | None = "x30"
REGISTERS = (*(f"x{n}" for n in range(31)), "sp", "pc")
VECTOR_REGISTERS = range(64, 96)
ARGUMENTS = REGISTERS[:8]
CALLEE_SAVED = (*REGISTERS[19:30], "sp", "pc")
SYSCALL_NUMBER = "x8"
SYSCALL_ARGUMENTS = REGISTERS[:6]
# BTYPE. With it set, anything but a landing pad faults in a library that is built for BTI.
BRANCH_FLAGS = 3 << 10

SYSCALL_INSTRUCTION = bytes.fromhex("010000d4")  # svc #0
TRAP_INSTRUCTION, TRAP_ADVANCE, TRAP_CODE = bytes.fromhex("000020d4"), 0, 1  # brk #0
# The kernel reports a step over a system call as if a process had sent the signal.
STEP_CODES = (0, 2)
TRAP_MASK = 0xFFE0001F
DEBUG_TRAPS = (TRAP_INSTRUCTION, bytes.fromhex("00003ed4"))  # brk #0xf000
LONGEST_INSTRUCTION = 4
VECTOR_PREFIXES: tuple[bytes, ...] = ()
HAS_COHERENT_CODE = False
RED_ZONE, LONGEST_PUSH = 0, 1024

CONTEXT_SP, CONTEXT_PC = 432, 440
HANDLER_CONTEXT = 128
# mov x8, #139; svc #0
SIGNAL_RETURN = bytes.fromhex("681180d2") + SYSCALL_INSTRUCTION
SIGNAL_REGISTERS = {name: HANDLER_CONTEXT + 184 + 8 * number for number, name in enumerate(REGISTERS)}

RESULT_INTEGERS = ("x0", "x1")
RESULT_VECTORS = {f"d{n}": f"$d{n}.u" for n in range(4)}
_VECTOR_GRANULES = 46


class Syscall(enum.IntEnum):
    IO_GETEVENTS = 4
    EPOLL_PWAIT = 22
    READ = 63
    WRITE = 64
    READV = 65
    WRITEV = 66
    PSELECT6 = 72
    PPOLL = 73
    EXIT_GROUP = 94
    FUTEX = 98
    GET_ROBUST_LIST = 100
    NANOSLEEP = 101
    CLOCK_NANOSLEEP = 115
    SCHED_YIELD = 124
    RESTART_SYSCALL = 128
    TGKILL = 131
    RT_SIGSUSPEND = 133
    RT_SIGACTION = 134
    RT_SIGPROCMASK = 135
    RT_SIGTIMEDWAIT = 137
    PRCTL = 167
    SEMTIMEDOP = 192
    SEMOP = 193
    ACCEPT = 202
    CONNECT = 203
    SENDTO = 206
    RECVFROM = 207
    SENDMSG = 211
    RECVMSG = 212
    BRK = 214
    MUNMAP = 215
    MREMAP = 216
    CLONE = 220
    EXECVE = 221
    MMAP = 222
    MPROTECT = 226
    MADVISE = 233
    ACCEPT4 = 242
    RECVMMSG = 243
    SETNS = 268
    MEMFD_CREATE = 279
    PIDFD_OPEN = 434
    CLONE3 = 435
    EPOLL_PWAIT2 = 441


def dwarf_register(registers: dict[str, int], number: int) -> int:
    """The size of a frame with SVE vectors in it depends on their length, which few threads change."""
    if number != _VECTOR_GRANULES:
        return registers[REGISTERS[number]]
    try:
        with open("/proc/sys/abi/sve_default_vector_length", "rb") as file:
            return int(file.read()) // 8
    except OSError as error:
        raise LookupError(number) from error


def is_call(instruction: str) -> bool:
    return bool(re.match(r"\s*bl(r\w*)?\s", instruction))


def is_syscall(instruction: str) -> bool:
    return bool(re.match(r"\s*svc\s", instruction))


def result_parts(size: int, leaves: Sequence[tuple[int, int, bool]]) -> list[tuple[str, int]] | None:
    """Up to four floats of one type each have a register of their own."""
    widths = {width for _, width, _ in leaves}
    if len(widths) == 1 and all(is_float for _, _, is_float in leaves):
        width, count = min(widths), len({offset for offset, _, _ in leaves})
        if count <= len(RESULT_VECTORS) and count * width == size:
            return [(name, width) for name in RESULT_VECTORS][:count]
    return [(name, 8) for name in RESULT_INTEGERS] if size <= 16 else None
