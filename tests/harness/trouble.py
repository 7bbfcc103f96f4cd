"""The misbehaving extension of tests/programs/trouble, and what its tests share."""

import signal
from pathlib import Path

from tests.harness import toolchain
from tests.harness.client import Json
from tests.harness.markers import Source
from tests.harness.story import Debug

FAULTS = Source("trouble/faults.cpp")
CRASH = Source("trouble/crash.py")
CASES = Source("trouble/cases.py")
CRASH_CALLERS = ["crash.py:provoke", "crash.py:main"]
# That of `__builtin_trap`.
TRAP_SIGNAL = signal.SIGTRAP if toolchain.IS_ARM else signal.SIGILL


def faults(*flags: str, **options) -> list[Path]:
    """The `path` of a launch."""
    return [toolchain.extension("faults", FAULTS, flags=["-fopenmp", *flags], **options)]


def exception_info(debug: Debug) -> Json:
    return debug.client.request("exceptionInfo", {"threadId": debug.stop.thread})


def focus(debug: Debug):
    """The frame that an editor opens: the first with a source."""
    return next(frame for frame in debug.frames(levels=40) if frame.place)
