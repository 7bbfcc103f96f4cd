"""What differs between processors: registers, system calls and machine code.

Each processor has a package, with modules of the same names. `from dap_proxy.arch import flow` gives this
machine's. The modules beside this file are written once for all processors.
"""

import importlib
import os
from typing import TYPE_CHECKING

SUPPORTED = ("x86_64", "aarch64")
MACHINE = os.uname().machine

if TYPE_CHECKING:
    from dap_proxy.arch.x86_64 import (
        branches,
        detour,
        encoding,
        epilogue,
        filter_code,
        floats,
        flow,
        prologue,
        ptrace,
        results,
    )

__all__ = [
    "branches",
    "detour",
    "encoding",
    "epilogue",
    "filter_code",
    "floats",
    "flow",
    "prologue",
    "ptrace",
    "results",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.{MACHINE}.{name}")
