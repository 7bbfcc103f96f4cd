"""The facts about x86-64 Linux."""

from __future__ import annotations

import enum
from collections.abc import Sequence

NAME, ELF_MACHINE = "x86-64", 62
# For each type of relocation in debug and unwind sections: its size, and whether it is relative to its place.
RELOCATIONS = {1: (8, False), 2: (4, True), 10: (4, False), 11: (4, False), 24: (8, True)}
# The name by which programs ask for the dynamic loader.
LOADER = "/lib64/ld-linux-x86-64.so.2"
# Those of an address in a process, and those of a return address that say where it leads.
ADDRESS_BITS = 47
CODE_MASK = 2**64 - 1
IS_CHAR_SIGNED = True
# Of glibc: its oldest symbol version, the size of a mutex, and where `struct pthread` has the thread id.
GLIBC_VERSION, MUTEX_BYTES, THREAD_ID_OFFSET = "GLIBC_2.2.5", 40, 720

PC, SP, FRAME_POINTER, RESULT, FLAGS = "rip", "rsp", "rbp", "rax", "eflags"
LLDB_FLAGS = "rflags"
# Whether a function that gdb calls returns to the program's entry point, and not to a trap on the stack.
GDB_RETURNS_TO_ENTRY = False
# The register in which a call leaves its return address, unless it pushes that.
LINK: str | None = None
# The general registers, in DWARF's numbering.
REGISTERS = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)), "rip")
# The numbers that DWARF gives xmm0 to xmm15.
VECTOR_REGISTERS = range(17, 33)
ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
CALLEE_SAVED = ("rbx", "rbp", "rsp", "r12", "r13", "r14", "r15", "rip")
SYSCALL_NUMBER = "rax"
SYSCALL_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
# The flags that say by what kind of jump a thread has come to its instruction.
BRANCH_FLAGS = 0

SYSCALL_INSTRUCTION = b"\x0f\x05"
# The instruction, how far beyond its start a thread stops, and the `si_code` of the SIGTRAP.
TRAP_INSTRUCTION, TRAP_ADVANCE, TRAP_CODE = b"\xcc", 1, 0x80
# Those of a single step's SIGTRAP.
STEP_CODES: Sequence[int] = range(1, 0x80)
# The bits that make an instruction a trap, and the traps by which a program asks for a debugger.
TRAP_MASK = 0xFF
DEBUG_TRAPS: tuple[bytes, ...] = (TRAP_INSTRUCTION,)
LONGEST_INSTRUCTION = 15
# The first bytes of EVEX and VEX instructions.
VECTOR_PREFIXES: tuple[bytes, ...] = (b"\x62", b"\xc4", b"\xc5")
# Whether the processor notices by itself that code has been written.
HAS_COHERENT_CODE = True
# A function may use this many bytes below the stack pointer.
RED_ZONE = 128
# How far below it one instruction may store as it moves the stack pointer.
LONGEST_PUSH = 8

# Where a `ucontext_t` keeps the interrupted stack pointer and program counter.
CONTEXT_SP, CONTEXT_PC = 160, 168
# How far above the stack pointer that lies when a signal handler starts.
HANDLER_CONTEXT = 8
# The code that a handler returns to if that has no unwind table, and where the registers are above its stack.
SIGNAL_RETURN = b""
SIGNAL_REGISTERS: dict[str, int] = {}

# The registers of a function's result. With each vector register goes gdb's expression for its first word.
RESULT_INTEGERS = ("rax", "rdx")
RESULT_VECTORS = {f"xmm{n}": f"$xmm{n}.v2_int64[0]" for n in range(2)}


class Syscall(enum.IntEnum):
    READ = 0
    WRITE = 1
    MMAP = 9
    MPROTECT = 10
    MUNMAP = 11
    BRK = 12
    RT_SIGACTION = 13
    RT_SIGPROCMASK = 14
    READV = 19
    WRITEV = 20
    SELECT = 23
    SCHED_YIELD = 24
    MREMAP = 25
    MADVISE = 28
    NANOSLEEP = 35
    CONNECT = 42
    ACCEPT = 43
    SENDTO = 44
    RECVFROM = 45
    SENDMSG = 46
    RECVMSG = 47
    CLONE = 56
    FORK = 57
    VFORK = 58
    EXECVE = 59
    SEMOP = 65
    RT_SIGTIMEDWAIT = 128
    PRCTL = 157
    RT_SIGSUSPEND = 130
    FUTEX = 202
    IO_GETEVENTS = 208
    RESTART_SYSCALL = 219
    SEMTIMEDOP = 220
    CLOCK_NANOSLEEP = 230
    EXIT_GROUP = 231
    EPOLL_WAIT = 232
    TGKILL = 234
    PSELECT6 = 270
    GET_ROBUST_LIST = 274
    EPOLL_PWAIT = 281
    ACCEPT4 = 288
    RECVMMSG = 299
    SETNS = 308
    MEMFD_CREATE = 319
    PIDFD_OPEN = 434
    CLONE3 = 435
    EPOLL_PWAIT2 = 441


def dwarf_register(registers: dict[str, int], number: int) -> int:
    """Raises LookupError for one that is not known."""
    return registers[REGISTERS[number]]


def is_call(instruction: str) -> bool:
    """Takes an instruction as a debugger prints it."""
    return "call" in instruction.partition("0x")[0]


def is_syscall(instruction: str) -> bool:
    return "syscall" in instruction


def result_parts(size: int, leaves: Sequence[tuple[int, int, bool]]) -> list[tuple[str, int]] | None:
    """The registers that a result is made of, with the bytes from each. None for a result in memory.

    `leaves` has the offset and the size of each number or pointer in it, and whether that is a float.
    """
    if size > 16:
        return None
    others = {offset // 8 for offset, _, is_float in leaves if not is_float}
    floats = {offset // 8 for offset, _, _ in leaves} - others
    sources = iter(RESULT_INTEGERS), iter(RESULT_VECTORS)
    return [(next(sources[at in floats]), 8) for at in range((size + 7) // 8)]
