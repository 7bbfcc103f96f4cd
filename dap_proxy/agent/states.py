"""The trace functions in the thread states of CPython 3.10 and 3.11.

A thread may end between any two bytecodes, and its state with it. So each walk of the list is one call of
built-in functions, during which the GIL stays put.
"""

import ctypes
import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

# In a PyThreadState.
CFRAME = 48 if sys.version_info < (3, 11) else 56
PROFILER, FUNCTION, OBJECT = CFRAME + 8, CFRAME + 16, CFRAME + 32
_THREAD_ID = 176 if sys.version_info < (3, 11) else 152
_Words = ctypes.c_size_t * (_THREAD_ID // 8 + 1)


class State(NamedTuple):
    address: int
    ident: int
    function: int
    argument: int


def api(name: str, count: int) -> Any:
    """A function of Python's own that takes this many words."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * count)((name, ctypes.pythonapi))


_INTERPRETER = api("PyInterpreterState_Main", 0)()
_first, _next = api("PyInterpreterState_ThreadHead", 1), api("PyThreadState_Next", 2)


def _walk() -> Iterator[int]:
    return itertools.takewhile(
        bool, itertools.accumulate(itertools.chain(map(_first, [_INTERPRETER]), itertools.repeat(0)), _next)
    )


def read() -> list[State]:
    addresses, again = itertools.tee(_walk())
    found = list(zip(addresses, map(_Words.from_buffer_copy, map(_Words.from_address, again)), strict=True))
    return [State(at, it[_THREAD_ID // 8], it[FUNCTION // 8], it[OBJECT // 8]) for at, it in found]


def set_tracers(plan: dict[int, tuple[int, int]]) -> None:
    """For each state that is still there, a C function and the address of its argument."""
    rows = {state: (state, *tracer) for state, tracer in plan.items()}
    list(
        itertools.starmap(
            api("_PyEval_SetTrace", 3), map(rows.__getitem__, filter(rows.__contains__, _walk()))
        )
    )
