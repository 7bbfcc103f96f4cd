"""Waiting for state that another task or process changes."""

import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager

import anyio

from dap_proxy import syscalls


class Signal:
    def __init__(self) -> None:
        self._event: anyio.Event | None = None
        # How often it has been notified.
        self.count = 0

    def notify(self) -> None:
        self.count += 1
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()


def receive_signals(*numbers: signal.Signals) -> AbstractContextManager[AsyncIterator[signal.Signals]]:
    """One that is ignored, as under nohup, stays so, for the program too."""
    return anyio.open_signal_receiver(*(each for each in numbers if signal.getsignal(each) != signal.SIG_IGN))


async def process_gone(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        handle = syscalls.pidfd_open(pid)
        try:
            await anyio.wait_readable(handle)
        finally:
            os.close(handle)
