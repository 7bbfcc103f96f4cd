"""Which CPython a process runs, and whether it can be read."""

import re
from collections.abc import Callable

from dap_proxy.cpython.layout import DEBUG_COOKIE, LAYOUTS
from dap_proxy.errors import UserError
from dap_proxy.process.memory import Memory

Symbols = Callable[[str], int | None]

_DEBUG_FREE_THREADED = 16
SUPPORTED = "CPython {}.{} to {}.{} with the GIL".format(*min(LAYOUTS), *max(LAYOUTS))
_REMEDY = f"Use {SUPPORTED}."


def find_version(memory: Memory, symbol: Symbols, path: str) -> tuple[int, int]:
    """The major and minor version of the interpreter at `path`. Raises UserError if it is not supported."""
    runtime = symbol("_PyRuntime")
    number = symbol("Py_Version")
    if runtime is None or number is None:
        # Py_Version came with 3.11, and Py_NewRef with 3.10.
        if runtime is not None and symbol("Py_NewRef") is not None:
            return (3, 10)
        if symbol("Py_Initialize") is None or number is not None:
            raise UserError(f"{path} does not export CPython's runtime state. {_REMEDY}")
        named = re.search(r"python(\d\.\d)(?!\d)[^/]*$", path)
        age = f"Python {named[1]}" if named else "older than Python 3.10"
        raise UserError(f"{path} is {age}, which is not supported. {_REMEDY}")

    minor, major = memory.read(number + 2, 2)
    if (major, minor) not in LAYOUTS:
        raise UserError(f"{path} is Python {major}.{minor}, which is not supported. {_REMEDY}")
    if memory.read(runtime, 8) == DEBUG_COOKIE and memory.integer(runtime + _DEBUG_FREE_THREADED):
        raise UserError(
            f"{path} is a free-threaded Python {major}.{minor}, which is not supported. {_REMEDY}"
        )
    return (major, minor)
