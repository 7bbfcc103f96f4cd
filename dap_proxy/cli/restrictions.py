"""What this machine's kernel and C library deny to dap-proxy, and so to the programs that it launches."""

import ctypes
import mmap
import os
import platform
import re
from collections.abc import Iterator

from dap_proxy import syscalls
from dap_proxy.cli.screen import Style
from dap_proxy.process.live import NO_PATCHING, LiveProcess
from dap_proxy.target.calls import NO_EXECUTABLE_MEMORY

_OLDEST_KERNEL, _GLIBC_WITH_NAMESPACES = (4, 18), (2, 35)
_CODE = mmap.PROT_READ | mmap.PROT_EXEC


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _can_map_code() -> bool:
    try:
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, _CODE).close()
    except OSError:
        return False
    return True


def _can_make_executable() -> bool:
    """As after a page guard: a file's page that has been changed, which SELinux calls execmod."""
    with open("/proc/self/exe", "rb") as file, mmap.mmap(file.fileno(), 1, mmap.MAP_PRIVATE) as page:
        page[0] = 0
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        return not ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), mmap.PAGESIZE, _CODE)


def _has_pidfd() -> bool:
    try:
        os.close(syscalls.pidfd_open(os.getpid()))
    except OSError:
        return False
    return True


def found() -> Iterator[tuple[Style, str]]:
    """Each restriction, and what follows from it."""
    if _version(os.uname().release) < _OLDEST_KERNEL:
        yield Style.WARNING, "Linux {}.{} is the oldest that is supported.".format(*_OLDEST_KERNEL)
    if not LiveProcess(os.getpid()).can_patch_code():
        yield Style.BAD, NO_PATCHING
    if not _can_map_code():
        yield Style.BAD, NO_EXECUTABLE_MEMORY
    elif not _can_make_executable():
        yield (
            Style.WARNING,
            "Memory cannot become executable, as under MemoryDenyWriteExecute. Step Into takes longer where "
            "a library is large, and is refused where one is huge.",
        )
    if not _has_pidfd():
        yield Style.WARNING, "There is no pidfd_open, so the end of a process is noticed up to 10 ms late."
    name, version = platform.libc_ver()
    if name != "glibc":
        yield Style.BAD, "The C library is not glibc, which dap-proxy needs."
    elif _version(version) < _GLIBC_WITH_NAMESPACES:
        yield Style.WARNING, "Before glibc 2.35, breakpoints do not bind in a library from dlmopen."
