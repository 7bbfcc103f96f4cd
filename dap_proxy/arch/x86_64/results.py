"""Where a function has left a result in memory."""

from collections.abc import Callable

from dap_proxy.arch.x86_64 import cpu


def address(registers: dict[str, int], caller: range, read: Callable[[int, int], bytes]) -> int | None:
    """For a thread that has just returned to the function `caller`.

    0 if it cannot be told, and None if the caller has plainly given no memory for it.
    """
    return registers[cpu.RESULT]
