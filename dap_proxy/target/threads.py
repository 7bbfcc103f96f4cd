"""The one owner of the program's threads: their states, and the only code that halts or resumes one."""

import contextlib
import enum
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator

import anyio

from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopEvent


class State(enum.Enum):
    # It runs whenever the run loop resumes the program. It may stand still for the moment.
    FREE = enum.auto()
    # It has stopped by itself, and its stop event waits to be dealt with.
    PENDING = enum.auto()
    # Its event has been taken. It stays where it is until it is released.
    HELD = enum.auto()
    # The editor shows its native frames, while the other threads run.
    SHOWN = enum.auto()


class Change(enum.Enum):
    REPORT = enum.auto()
    TAKE = enum.auto()
    RELEASE = enum.auto()
    SHOW = enum.auto()


# A pair that is missing leaves the state as it is. So only taking its event gets a thread out of PENDING.
TRANSITIONS = {
    (State.FREE, Change.REPORT): State.PENDING,
    (State.FREE, Change.SHOW): State.SHOWN,
    (State.PENDING, Change.TAKE): State.HELD,
    (State.HELD, Change.REPORT): State.PENDING,
    (State.HELD, Change.RELEASE): State.FREE,
    (State.SHOWN, Change.REPORT): State.PENDING,
    (State.SHOWN, Change.RELEASE): State.FREE,
}

# Gets the halted threads that are about to run again.
BeforeResume = Callable[[Collection[int]], Awaitable[None]]


class Threads:
    def __init__(self, native: Debugger, before_resume: BeforeResume) -> None:
        self._native = native
        self._before_resume = before_resume
        # Gets the threads that are about to be halted, or None for all.
        self.before_halt: Callable[[Collection[int] | None], None] = lambda only: None
        # Threads that are not listed are FREE.
        self._states: dict[int, State] = {}
        self._events: deque[StopEvent] = deque()
        # The signals that threads get when they next run.
        self._signals: dict[int, int] = {}
        self._borrowed: list[int] = []
        # The debugger has died while a thread was borrowed, or was taking a single step.
        self.has_lost_thread = False
        # Rises whenever the threads that are FREE may have moved during a stop.
        self.generation = 0

    def _change(self, tid: int, change: Change) -> None:
        state = self._states.pop(tid, State.FREE)
        state = TRANSITIONS.get((state, change), state)
        if state is not State.FREE:
            self._states[tid] = state

    def _collect(self) -> None:
        while self._native.events:
            self.report(self._native.events.popleft())

    # Questions

    def state(self, tid: int) -> State:
        self._collect()
        return self._states.get(tid, State.FREE)

    def is_kept(self, tid: int | None) -> bool:
        """Whether the thread stays where it is when the program is resumed."""
        return tid is not None and self.state(tid) is not State.FREE

    def is_borrowed(self, tid: int) -> bool:
        return tid in self._borrowed

    @property
    def pending(self) -> list[StopEvent]:
        """Oldest first."""
        self._collect()
        return list(self._events)

    # Changes of state

    def report(self, event: StopEvent) -> None:
        """For a halted thread."""
        self._events.append(event)
        self._change(event.tid, Change.REPORT)

    def take(self, event: StopEvent) -> None:
        self._events.remove(event)
        self._change(event.tid, Change.TAKE)

    def release(self, tid: int, with_signal: int = 0) -> None:
        self._collect()
        self._change(tid, Change.RELEASE)
        if any(event.tid == tid for event in self._events):
            self._change(tid, Change.REPORT)
        if with_signal:
            self._signals[tid] = with_signal

    def dismiss(self, event: StopEvent) -> None:
        """Lets a thread go on as if its event had not happened."""
        self.take(event)
        self.release(event.tid)

    @contextlib.contextmanager
    def handling(self, event: StopEvent) -> Iterator[None]:
        """Takes an event. If dealing with it fails, its thread is not left frozen."""
        self.take(event)
        try:
            yield
        except BaseException:
            self.release(event.tid)
            raise

    def show(self, tid: int) -> None:
        self._collect()
        self._change(tid, Change.SHOW)

    def release_all(self, *states: State) -> None:
        self.generation += 1
        for tid in [tid for tid, state in self._states.items() if state in states]:
            self.release(tid)

    @contextlib.asynccontextmanager
    async def borrow(self, tid: int) -> AsyncIterator[None]:
        """The halted thread is FREE for the debugger's own work, and then halted and as it was before."""
        self._collect()
        state, signal = self._states.pop(tid, State.FREE), self._signals.pop(tid, 0)
        waiting = [event for event in self._events if event.tid == tid]
        for event in waiting:
            self._events.remove(event)
        self._borrowed.append(tid)
        try:
            yield
        finally:
            self._borrowed.remove(tid)
            self.has_lost_thread |= self._native.is_over
            try:
                if not self._native.is_over:
                    with anyio.CancelScope(shield=True):
                        await self.halt([tid])
            finally:
                self._events.extendleft(reversed(waiting))
                self._states[tid] = state
                has_events = any(event.tid == tid for event in self.pending)
                self._change(tid, Change.REPORT if has_events else Change.TAKE)
                if signal:
                    self._signals[tid] = signal

    # The debugger

    async def halt(self, only: Collection[int] | None = None) -> None:
        """Returns when these threads, or all, stand still. Those that are FREE go on at the next `resume`."""
        if only is None or not all(map(self.is_kept, only)):
            self.before_halt(only)
            await self._native.halt(only)

    async def resume(self, only: Collection[int] | None = None) -> None:
        """Sets the threads going that are FREE, or those of them that are named. It is `RunLoop`'s alone."""
        self._collect()
        await self._native.prepare_run(only, self._states.keys(), self._signals)
        interrupted = self._native.interrupted
        while waking := {
            tid for tid in interrupted if not self.is_kept(tid) and (only is None or tid in only)
        }:
            interrupted -= waking
            await self._before_resume(waking)
        self._collect()
        await self._native.run(only, self._states.keys(), self._signals)

    async def step_instruction(self, tid: int) -> None:
        """Runs one instruction of a halted thread, alone. Only a signal or a watch makes an event of it."""
        try:
            await self._native.step_instruction(tid)
        finally:
            self.has_lost_thread |= self._native.is_over
