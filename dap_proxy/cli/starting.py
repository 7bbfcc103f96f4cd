"""Shortens the start of a command that runs a session."""

import atexit
import contextlib
import gc
from collections.abc import Iterator

from dap_proxy.native import spawning
from dap_proxy.native.gdb import startup


@contextlib.contextmanager
def starting(with_gdb: bool) -> Iterator[None]:
    """gdb starts on another core meanwhile, and nothing that an import makes is garbage."""
    if with_gdb:
        startup.start_ahead()
        atexit.register(spawning.drop_unused)
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
