"""The one loop that runs the program: for Continue, for steps and for calls into it alike."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Collection
from typing import Generic, TypeVar

import anyio

from dap_proxy.arch import cpu
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.target.threads import Threads
from dap_proxy.waiting import Signal

T = TypeVar("T")


class CancelToken:
    """The editor's wish that one request end early. It may come before the request has begun."""

    def __init__(self) -> None:
        self._at = math.inf

    def cancel(self, after: float = 0) -> None:
        self._at = min(self._at, anyio.current_time() + after)

    @property
    def is_cancelled(self) -> bool:
        return anyio.current_time() >= self._at


class Lock:
    """Whoever holds it may use the debugger. It outlasts an exec, as the debugger does."""

    def __init__(self, changed: Signal) -> None:
        self.changed = changed
        self._semaphore = anyio.Semaphore(1, fast_acquire=True)
        self._holder: int | None = None
        # The holder's token.
        self.token = CancelToken()

    async def _acquire(self, token: CancelToken) -> None:
        await self._semaphore.acquire()
        self._holder, self.token = anyio.get_current_task().id, token

    def _release(self) -> None:
        # A task that was cancelled inside `lent` does not have the lock.
        if self._holder == anyio.get_current_task().id:
            self._holder = None
            self._semaphore.release()

    @contextlib.asynccontextmanager
    async def held(self, token: CancelToken | None = None) -> AsyncIterator[None]:
        await self._acquire(token or CancelToken())
        try:
            yield
        finally:
            self._release()
            # The holder may have halted threads. The run loop wakes up, and decides which of them go on.
            self.changed.notify()

    @contextlib.asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        token = self.token
        self._release()
        yield
        await self._acquire(token)


class Goal(Generic[T]):
    """What the program is run for. By itself, it lets every thread run and never ends."""

    # Whether requests may use the debugger while the loop waits.
    lends_lock = False

    async def check(self) -> T | None:
        """Called whenever anything has happened. Anything but None ends the run."""
        return None

    def runnable(self) -> Collection[int] | None:
        """The threads that may run, or None for all."""
        return None

    def next_check(self) -> float:
        """The time at which to `check` though nothing has happened."""
        return math.inf

    async def accepts(self, event: StopEvent) -> bool:
        """An event that is not accepted stays pending, unless it is only for the proxy's routine hooks."""
        return False

    async def handle(self, event: StopEvent) -> T | None:
        """With None its thread is released. Anything else ends the run, with that thread still held."""
        return None


class Until(Goal[bool]):
    """Runs threads until a condition holds."""

    def __init__(self, condition: Callable[[], object], only: Collection[int] | None = None) -> None:
        self._condition = condition
        self._only = only

    async def check(self) -> bool | None:
        return bool(self._condition()) or None

    def runnable(self) -> Collection[int] | None:
        return self._only


class RunLoop:
    def __init__(self, native: Debugger, threads: Threads, sites: Sites, lock: Lock, changed: Signal) -> None:
        self._native = native
        self._threads = threads
        self._sites = sites
        self.lock = lock
        self._changed = changed

    async def run(
        self, goal: Goal[T], seconds: float = math.inf, token: CancelToken | None = None
    ) -> T | None:
        """The goal's outcome, or None once the time is up or the token cancelled. Needs the lock.

        Threads may still be running when this returns.
        """
        deadline = anyio.current_time() + seconds
        while True:
            seen = self._changed.count
            self._native.check()
            outcome = await goal.check()
            is_busy = False
            if outcome is None:
                is_busy, outcome = await self._dispatch(goal)
            if outcome is not None:
                return outcome
            if anyio.current_time() >= deadline or (token and token.is_cancelled):
                return None
            # The next check comes before threads go on from an event, since it may end the run.
            if is_busy and (outcome := await goal.check()) is not None:
                return outcome
            only = goal.runnable()
            if only is None or only:
                await self._sites.filters.before_resume()
                await self._threads.resume(only)
            # Requests get the lock even while events never let up.
            async with self.lock.lent() if goal.lends_lock else contextlib.nullcontext():
                if not is_busy and seen == self._changed.count:
                    with anyio.CancelScope(deadline=min(deadline, goal.next_check())):
                        await self._changed.wait()

    async def _dispatch(self, goal: Goal[T]) -> tuple[bool, T | None]:
        """Deals with the oldest event that is due. Gives whether there was one, and its outcome."""
        filters = self._sites.filters
        for event in self._threads.pending:
            only = goal.runnable()
            try:
                if await filters.has_caught(event):
                    await self._sites.disengage(await filters.translate(event))
                    return True, None
                is_accepted = await goal.accepts(event)
                hooks = (
                    []
                    if is_accepted or not (only is None or event.tid in only)
                    else await self.hooks_of(event)
                )
            except UserError:
                self._threads.dismiss(event)
                raise
            if is_accepted:
                with self._threads.handling(event):
                    outcome = await goal.handle(event)
                if outcome is None:
                    self._threads.release(event.tid)
                return True, outcome
            if hooks and all(hook.is_routine for hook in hooks):
                with self._threads.handling(event):
                    await self.run_routine_hooks(event)
                self._threads.release(event.tid)
                return True, None
        return False, None

    async def hooks_of(self, event: StopEvent) -> list[Hook]:
        if event.cause is not StopCause.BREAKPOINT:
            return []
        return self._sites.at((await self._native.registers(event.tid))[cpu.PC])

    async def run_routine_hooks(self, event: StopEvent) -> None:
        for hook in await self.hooks_of(event):
            if hook.is_routine:
                await hook.on_hit(event.tid)
