"""A script that follows a wrapper and all that it starts, until one of them becomes the launched Python.

Usage: follower.py PROXY_PID WRAPPER_PID TARGET...

In a sandbox that Python finds neither `sitecustomize` nor the session's socket, and so cannot announce
itself. This prints 0 once it traces the wrapper, or else the error's number. Later it prints the pid of the
Python, which it leaves waiting before its first instruction, and the address of a word in it. Once that
word is zero, the process starts over with the same exec.
"""

import contextlib
import ctypes
import os
import signal
import stat
import struct
import sys

from dap_proxy.arch import assembler
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.elf import BadElf, Elf
from dap_proxy.process import procfs
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess

_CONTINUE, _DETACH, _SEIZE, _LISTEN = 7, 17, 0x4206, 0x4208
# Forks, vforks and execs.
_OPTIONS, _EVENT_EXEC, _EVENT_STOP = 0x2 | 0x4 | 0x8 | 0x10, 4, 128
_ALL_CHILDREN = 0x40000000
_PR_SET_PTRACER = 0x59616D61
_AT_EXECFN = 31
_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long,) * 4


def _is_privileged(pid: int) -> bool:
    program = f"/proc/{pid}/exe"
    is_set_id = os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID)
    return bool(is_set_id) or "security.capability" in os.listxattr(program)


def _start_over(pid: int, proxy: int) -> int:
    """Lets go of a process that stands at the end of an exec. It waits first, if given the proxy's pid."""
    process, call = LiveProcess(pid), assembler.system_call
    sp, pc = (int(field, 16) for field in procfs.read(f"{pid}/syscall").split()[-2:])
    count, path = process.integer(sp), process.auxiliary_vector()[_AT_EXECFN]
    first, *others = struct.unpack("<3Q", process.read(sp + 8, 24))[: max(count, 1)]
    if process.c_string(path) in map(process.c_string, others):
        # That is a script, and the arguments are already those of its interpreter.
        path = first
    waiting = [
        call(Syscall.PRCTL, _PR_SET_PTRACER, proxy),
        assembler.repeat(assembler.value(sp).at(), call(Syscall.NANOSLEEP, assembler.duration(1), 0)),
    ]
    ending = [call(Syscall.EXECVE, path, sp + 8, sp + 16 + 8 * count), call(Syscall.EXIT_GROUP, 127)]
    process.write(pc, assembler.function(0, *(waiting if proxy else ()), *ending))
    _libc.ptrace(_DETACH, pid, 0, 0)
    return sp


def _on_exec(pid: int, proxy: int, wrapper: int, target: list[str]) -> None:
    is_wanted = pid == wrapper or procfs.command(pid)[-len(target) :] == target
    if is_wanted and Library(Elf(f"/proc/{pid}/exe"), 0).runs_python:
        # The proxy has to hear of a process that waits for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print(pid, _start_over(pid, proxy), flush=True)
        sys.exit()
    if _is_privileged(pid):
        # The kernel has denied it its privileges, since it is traced.
        _start_over(pid, 0)


def main() -> None:
    """Whatever is still traced at the end runs on."""
    proxy, wrapper, target = (
        int(sys.argv[1]),
        int(sys.argv[2]),
        procfs.command(os.getpid())[3 - len(sys.argv) :],
    )
    print(_libc.ptrace(_SEIZE, wrapper, 0, _OPTIONS) and ctypes.get_errno(), flush=True)
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, _ALL_CHILDREN)
            event, number = status >> 16, os.WSTOPSIG(status)
            if event == _EVENT_EXEC:
                with contextlib.suppress(OSError, BadElf):
                    _on_exec(pid, proxy, wrapper, target)
            if os.WIFSTOPPED(status):
                is_job_control = event == _EVENT_STOP and number != signal.SIGTRAP
                _libc.ptrace(_LISTEN if is_job_control else _CONTINUE, pid, 0, 0 if event else number)
