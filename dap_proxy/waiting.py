"""Waiting for state that another task or process changes."""

import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager

import anyio

from dap_proxy import syscalls

_POLL_SECONDS = 0.01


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
    try:
        handle = syscalls.pidfd_open(pid)
    except OSError:
        # Linux has that call from 5.3, and an old container runtime forbids it.
        while not syscalls.has_ended(pid):
            await anyio.sleep(_POLL_SECONDS)
        return
    try:
        await anyio.wait_readable(handle)
    finally:
        os.close(handle)
