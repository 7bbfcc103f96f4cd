"""Ends a call that the native debugger itself makes in the program."""

from collections.abc import Awaitable
from typing import TypeVar

import anyio

from dap_proxy.errors import UserError
from dap_proxy.target.target import Target

T = TypeVar("T")

_TICK_SECONDS = 0.05


async def interruptibly(target: Target, operation: Awaitable[T], seconds: float) -> T:
    """The operation fails once the time is up, or the token of the lock's holder is cancelled."""
    token, deadline = target.loop.lock.token, anyio.current_time() + seconds

    async def watch() -> None:
        while True:
            await anyio.sleep(_TICK_SECONDS)
            if token.is_cancelled or anyio.current_time() >= deadline:
                target.native.interrupt_evaluation()

    # A task group would wrap the error.
    outcome: tuple[T] | UserError
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            outcome = (await operation,)
        except UserError as error:
            outcome = error
        tasks.cancel_scope.cancel()
    if isinstance(outcome, UserError):
        raise outcome
    return outcome[0]
