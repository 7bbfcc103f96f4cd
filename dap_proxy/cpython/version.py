"""Which CPython a process runs, and whether it can be read."""

import re
from collections.abc import Callable

from dap_proxy.cpython.layout import FREE_THREADED_LAYOUTS, LAYOUTS, layouts_for
from dap_proxy.cpython.reader import Reader
from dap_proxy.cpython.world import has_known_layout
from dap_proxy.errors import UserError
from dap_proxy.process.memory import Memory

Symbols = Callable[[str], int | None]

SUPPORTED = "CPython {}.{} to {}.{} (free-threaded: {})".format(
    *min(LAYOUTS), *max(LAYOUTS), " or ".join(f"3.{minor}" for _, minor in FREE_THREADED_LAYOUTS)
)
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
    layouts = layouts_for(memory, runtime)
    name = f"{'Python' if layouts is LAYOUTS else 'a free-threaded Python'} {major}.{minor}"
    if (major, minor) not in layouts:
        raise UserError(f"{path} is {name}, which is not supported. {_REMEDY}")
    if layouts is not LAYOUTS and not has_known_layout(Reader(memory), layouts[major, minor], runtime):
        raise UserError(f"{path} is {name} whose internals are laid out in a way that is not supported.")
    return (major, minor)
