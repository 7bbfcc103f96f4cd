"""Lets the agent work on a thread that is near the program's recursion limit."""

import contextlib
import ctypes
from collections.abc import Iterator

_EXTRA_FRAMES = 1000
thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))


def _head(deeper: int) -> list[int]:
    return _head(deeper - 1) if deeper else list((ctypes.c_int * 16).from_address(thread_state()))


# The counter in a PyThreadState, which runs up in 3.10 and down since.
_INDEX, _PER_FRAME = next(
    (index, (deep - shallow) // 3)
    for index, (shallow, deep) in enumerate(zip(_head(0), _head(3), strict=True))
    if abs(deep - shallow) == 3
)


@contextlib.contextmanager
def headroom() -> Iterator[None]:
    counter = ctypes.c_int.from_address(thread_state() + 4 * _INDEX)
    counter.value -= _PER_FRAME * _EXTRA_FRAMES
    try:
        yield
    finally:
        counter.value += _PER_FRAME * _EXTRA_FRAMES
