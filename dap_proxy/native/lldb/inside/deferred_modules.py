"""Keeps large libraries out of lldb's address space until their symbols are wanted.

lldb reads a library's whole symbol table as soon as a breakpoint or a thread is in it: 300 MB for PyTorch.
"""

from __future__ import annotations

import contextlib
import os

import lldb

from .symbols import file_path

_LARGE = int(os.environ.get("DAP_PROXY_HUGE_BYTES", 16 << 20))
# lldb has its own breakpoint in the loader, and calls the C library.
_NEEDED = ("ld-", "libc.")


class DeferredModules:
    def __init__(self, target: lldb.SBTarget) -> None:
        self._target = target
        self._seen: list[str] = []
        self._hidden: list[tuple[lldb.SBModule, range, int]] = []

    def defer_new(self) -> None:
        """Takes the libraries that are new."""
        count, kept = self._target.GetNumModules(), len(self._seen)
        while kept and (kept > count or self._path(kept - 1) != self._seen[kept - 1]):
            kept -= 1
        former, self._seen = (
            set(self._seen[kept:]),
            [*self._seen[:kept], *map(self._path, range(kept, count))],
        )
        if former:
            self._hidden = [each for each in self._hidden if file_path(each[0].GetFileSpec()) in self._seen]
        # The first is the program.
        for index in range(max(kept, 1), count):
            path = self._seen[index]
            if path not in former and not os.path.basename(path).startswith(_NEEDED):
                with contextlib.suppress(OSError):
                    if (size := os.path.getsize(path)) > _LARGE:
                        self._hide(self._target.GetModuleAtIndex(index), size)

    def _path(self, index: int) -> str:
        """lldb 18 cannot compare modules."""
        return file_path(self._target.GetModuleAtIndex(index).GetFileSpec())

    def _hide(self, module: lldb.SBModule, size: int) -> None:
        # Asking for a section would have lldb read the symbols.
        header = module.GetObjectFileHeaderAddress()
        start = header.GetLoadAddress(self._target)
        if start != lldb.LLDB_INVALID_ADDRESS and self._target.ClearModuleLoadAddress(module).Success():
            self._hidden.append((module, range(start, start + size), start - header.GetFileAddress()))

    def restore(self, addresses: list[int] | None = None) -> None:
        """The libraries that may have code at these addresses, or all."""
        for each in list(self._hidden):
            module, span, bias = each
            if addresses is None or any(address in span for address in addresses):
                self._hidden.remove(each)
                self._target.SetModuleLoadAddress(module, bias)

    def keep_new(self) -> None:
        """The libraries that are new are in use, and stay where they are."""
        self._seen = list(map(self._path, range(self._target.GetNumModules())))
