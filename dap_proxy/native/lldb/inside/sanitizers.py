"""Keeps lldb from searching libraries for the run-time parts of sanitizers.

It indexes every symbol of each library that has an entry point for that: two seconds and 400 MB on PyTorch.
lldb 21 can switch the search off. Older versions end it once they have found what they look for, so they are
shown a file with those names, at an address where no code can be. It stands in for the first library in the
loader's list, the kernel's, which lldb reads from memory anyway.
"""

from __future__ import annotations

import contextlib
import os
import struct
import tempfile
from collections.abc import Iterator

import lldb

from dap_proxy.arch import cpu

_NOWHERE = 0xDEAD << 48
_NAMES = (
    b"__asan_get_alloc_stack",
    b"_ZN6__asanL7AsanDieEv",
    b"__asan_abi_init",
    b"sanitizers_address_on_report",
    b"__tsan_get_current_report",
    b"__tsan_on_report",
    b"__ubsan_on_report",
    b"__main_thread_checker_on_report",
)


def _switch_off(debugger: lldb.SBDebugger) -> bool:
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand("plugin disable instrumentation-runtime", result)
    return bool(result.Succeeded())


def _decoy() -> bytes:
    """An ELF executable: its header, four section headers, then code, symbols and strings."""
    strings = b"\0".join([b"", b".text", b".symtab", b".strtab", *_NAMES, b""])
    code = bytes(len(_NAMES))
    symbols = bytes(24) + b"".join(
        struct.pack("<IBBHQQ", strings.index(name), 0x12, 0, 1, _NOWHERE + index, 1)
        for index, name in enumerate(_NAMES)
    )
    start = 64 * 5
    sections = [
        (0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
        (strings.index(b".text"), 1, 6, _NOWHERE, start, len(code), 0, 0, 1, 0),
        (strings.index(b".symtab"), 2, 0, 0, start + len(code), len(symbols), 3, 1, 1, 24),
        (strings.index(b".strtab"), 3, 0, 0, start + len(code + symbols), len(strings), 0, 0, 1, 0),
    ]
    header = struct.pack(
        "<16sHHIQQQI6H", b"\x7fELF\2\1\1\3", 3, cpu.ELF_MACHINE, 1, _NOWHERE, 0, 64, 0, 64, 56, 0, 64, 4, 3
    )
    table = b"".join(struct.pack("<IIQQQQIIQQ", *each) for each in sections)
    return header + table + code + symbols + strings


@contextlib.contextmanager
def unsought(target: lldb.SBTarget) -> Iterator[None]:
    """For the time of an attach."""
    if _switch_off(target.GetDebugger()):
        yield
        return

    def locate(wanted: lldb.SBModuleSpec, file: lldb.SBFileSpec, symbols: lldb.SBFileSpec) -> lldb.SBError:
        if wanted.GetFileSpec().GetFilename() == "linux-vdso.so.1":
            file.SetDirectory(f"/proc/{os.getpid()}/fd")
            file.SetFilename(str(decoy.fileno()))
        return lldb.SBError()

    with tempfile.TemporaryFile(buffering=0) as decoy:
        decoy.write(_decoy())
        target.GetPlatform().SetLocateModuleCallback(locate)
        try:
            yield
        finally:
            target.GetPlatform().SetLocateModuleCallback(None)
