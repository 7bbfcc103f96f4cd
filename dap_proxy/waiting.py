"""Waiting for state that another task or process changes."""

import contextlib
import os
from collections.abc import Callable

import anyio

from dap_proxy import syscalls


class Signal:
    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()


async def process_gone(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        handle = syscalls.pidfd_open(pid)
        try:
            await anyio.wait_readable(handle)
        finally:
            os.close(handle)
