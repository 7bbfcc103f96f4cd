"""The facts about x86-64 Linux that the rest of the code asks for by their role.

The debuggers' own Pythons import this file too, so it needs only the standard library.
"""

from __future__ import annotations

import enum

PC, SP, FRAME_POINTER, RESULT, FLAGS = "rip", "rsp", "rbp", "rax", "eflags"
# The general registers, in DWARF's numbering.
REGISTERS = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)), "rip")
# The numbers that DWARF gives xmm0 to xmm15.
VECTOR_REGISTERS = range(17, 33)
ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
CALLEE_SAVED = ("rbx", "rbp", "rsp", "r12", "r13", "r14", "r15", "rip")
SYSCALL_NUMBER = "rax"
SYSCALL_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")

SYSCALL_INSTRUCTION = b"\x0f\x05"
# After int3, the program counter stands past it.
TRAP_INSTRUCTION = b"\xcc"
LONGEST_INSTRUCTION = 15
# The first bytes of EVEX and VEX instructions.
VECTOR_PREFIXES = (b"\x62", b"\xc4", b"\xc5")
# A function may use this many bytes below the stack pointer.
RED_ZONE = 128
# Where a `ucontext_t` keeps the interrupted stack pointer and program counter.
CONTEXT_SP, CONTEXT_PC = 160, 168
# The name by which programs ask for the dynamic loader.
LOADER = "/lib64/ld-linux-x86-64.so.2"


class Syscall(enum.IntEnum):
    READ = 0
    WRITE = 1
    POLL = 7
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


# By signal(7), these fail with EINTR after any stop of their thread, though no handler has run: socket
# calls with a timeout, epoll, System V semaphores, sigtimedwait and io_getevents.
NEVER_RESTARTED = frozenset(
    Syscall[name]
    for name in (
        *("READ", "WRITE", "READV", "WRITEV", "CONNECT", "ACCEPT", "ACCEPT4"),
        *("SENDTO", "RECVFROM", "SENDMSG", "RECVMSG", "RECVMMSG"),
        *("EPOLL_WAIT", "EPOLL_PWAIT", "EPOLL_PWAIT2"),
        *("SEMOP", "SEMTIMEDOP", "RT_SIGTIMEDWAIT", "IO_GETEVENTS"),
    )
)


def return_address_slot(registers: dict[str, int]) -> int:
    """Where the return address is stored, for a thread at a function's first instruction."""
    return registers[SP]


def is_call(instruction: str) -> bool:
    """Takes an instruction as a debugger prints it."""
    return "call" in instruction.partition("0x")[0]


def is_syscall(instruction: str) -> bool:
    return "syscall" in instruction
