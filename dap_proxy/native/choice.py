"""Finds the native debugger."""

import os
import re
import shutil

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.waiting import Signal


def _lldb_dap(near: str | None = None) -> str | None:
    """The plain name, else the newest of names such as `lldb-dap-19`."""
    folders = [near] if near else os.get_exec_path()
    found = [
        (int(match[1] or 1000), os.path.join(folder, name))
        for folder in filter(os.path.isdir, folders)
        for name in os.listdir(folder)
        if (match := re.fullmatch(r"lldb-dap(?:-(\d+))?", name))
    ]
    return max(found, key=lambda each: each[0])[1] if found else None


def choose(mode: str | None, path: str | None, changed: Signal) -> Debugger:
    """`mode` and `path` are the launch keys MIMode and miDebuggerPath."""
    if path is not None:
        found = shutil.which(path)
        if not found:
            raise UserError(f'"miDebuggerPath" is {path}, which is no program. Correct it or leave it out.')
        path = found
    if mode is None:
        is_lldb = "lldb" in os.path.basename(path) if path else not shutil.which("gdb") and _lldb_dap()
        mode = "lldb" if is_lldb else "gdb"
    if mode == "gdb":
        from dap_proxy.native.gdb import backend as gdb

        if path := path or shutil.which("gdb"):
            return gdb.Gdb(path, changed)
        raise UserError(f"gdb is not installed. Install it with: {gdb.INSTALL}")
    from dap_proxy.native.lldb import backend as lldb

    if path and re.fullmatch(r"lldb(-mi|-\d+)?", os.path.basename(path)):
        path = _lldb_dap(os.path.dirname(os.path.realpath(path))) or path
    if path := path or _lldb_dap():
        return lldb.Lldb(path, changed)
    raise UserError(f"lldb-dap is not installed. Install it with: {lldb.INSTALL}")
