"""Holds some threads and runs the rest, on an all-stop debugger.

lldb keeps the old stop reason of a thread that has not run, and its versions differ on a thread that stands
on a breakpoint which it has not executed. So no thread is resumed from a breakpoint: it is stepped off,
alone. Then each thread that was resumed has a new stop reason, and one that is found on a breakpoint has
arrived there.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

import lldb

from dap_proxy.native.signals import IGNORED_SIGNALS

from .breakpoints import Breakpoints
from .frames import Failure
from .process import Exited, Process, stop_signal

_Event = tuple[int, str, int]


class Threads:
    def __init__(
        self, debugger: lldb.SBDebugger, send: Callable[[dict[str, Any]], None], on_stop: Callable[[], None]
    ) -> None:
        self._listener = debugger.GetListener()
        self._send = send
        self._on_stop = on_stop
        self._process: Process | None = None
        self._breakpoints: Breakpoints
        self._stop_signals: Collection[int] = ()
        self._in_call = False
        # Each report's number, until the proxy has seen it.
        self._reports = 0
        self._unseen: dict[int, int] = {}
        # The last `run`: whom it names, the threads that it leaves out, and the kept ones.
        self._only: list[int] | None = None
        self._left_out: set[int] = set()
        self._kept: set[int] = set()
        # The signals that threads were released with, and those sent anew for that.
        self._owed: dict[int, int] = {}
        self._resent: dict[int, int] = {}
        self._pcs: dict[int, int] = {}
        # Threads that were stopped from outside, before the instruction at their pc.
        self._caught: set[int] = set()
        # Threads that have hit a breakpoint other than ours. One of ours may give way to a trap's int3,
        # which a single step would swallow.
        self._on_site: set[int] = set()

    def adopt(
        self, process: lldb.SBProcess, breakpoints: Breakpoints, stop_signals: Collection[int], journal: str
    ) -> None:
        self._process = Process(process, stop_signals, journal)
        self._breakpoints, self._stop_signals = breakpoints, stop_signals
        self._caught = set(self._process.threads())
        self._report(self._interrupted(self._process.threads()))

    @property
    def _live(self) -> Process:
        if self._process is None:
            raise Failure("There is no running program.")
        return self._process

    # Stops

    def process_events(self) -> None:
        """Waits for one event, a request's included, and deals with it."""
        if self._process is None:
            self._listener.WaitForEvent(60, lldb.SBEvent())
            return
        was_running = self._process.running
        try:
            if not self._process.next_event():
                self.notice_death()
            elif was_running and not self._process.running and not self._examine():
                self._go()
        except Failure:
            if not self.notice_death():
                raise

    def notice_death(self) -> bool:
        process = self._process
        if process is None or not process.is_gone():
            return False
        with contextlib.suppress(Exited):
            while process.running and process.next_event():
                pass
        self._process = None
        self._send({"event": "exit", "code": process.exit_code()})
        return True

    def stand_still(self) -> None:
        if self._process and self._process.running:
            self._process.stop()
            self._examine()

    def halt(self) -> None:
        self._only = None

    def _pc(self, tid: int, thread: lldb.SBThread) -> int:
        if tid not in self._pcs:
            self._pcs[tid] = thread.GetFrameAtIndex(0).GetPC()
        return self._pcs[tid]

    def moved(self, tid: int) -> None:
        self._pcs.pop(tid, None)
        self._caught.discard(tid)
        self._on_site.discard(tid)

    def _examine(self, arrivals: bool = True) -> bool:
        """Reports the stop events of the threads that have just run. True if there are any."""
        self._on_stop()
        threads = self._live.threads()
        if any(thread.GetStopReason() == lldb.eStopReasonExec for thread in threads.values()):
            return self._report([self._after_exec()])
        ran = {tid: thread for tid, thread in threads.items() if tid not in self._live.suspended}
        for tid in [*ran, *(self._pcs.keys() - threads.keys())]:
            self.moved(tid)
        events = {tid: event for tid, thread in ran.items() if (event := self._own_event(tid, thread))}
        if arrivals:
            quiet = [tid for tid in ran if tid not in events and tid not in self._owed]
            self._caught.update(quiet)
            # A condition may call into the program, so this comes after all stop reasons are read.
            events.update((tid, (tid, "BREAKPOINT", 0)) for tid in quiet if self._arrives(tid, ran[tid]))
        own = [each for each in events.values() if arrivals or each[1] != "OTHER_BREAKPOINT"]
        return self._report(
            own + self._interrupted({tid: it for tid, it in ran.items() if tid not in events})
        )

    def _interrupted(self, threads: dict[int, lldb.SBThread]) -> list[_Event]:
        """Those whose system call the stop has broken off. The proxy sees to them before they go on."""
        return [(tid, "INTERRUPTED", 0) for tid, it in threads.items() if self._live.has_failed_call(it)]

    def _own_event(self, tid: int, thread: lldb.SBThread) -> _Event | None:
        reason = thread.GetStopReason()
        if reason == lldb.eStopReasonBreakpoint:
            is_foreign = self._breakpoints.is_foreign_hit(thread, self._pc(tid, thread))
            if is_foreign or self._pcs[tid] not in self._breakpoints:
                self._on_site.add(tid)
            if is_foreign:
                return tid, "OTHER_BREAKPOINT", 0
        elif reason == lldb.eStopReasonWatchpoint:
            handle = self._breakpoints.watch_handle(thread.GetStopReasonDataAtIndex(0))
            return (tid, "WATCH", handle) if handle else (tid, "OTHER_BREAKPOINT", 0)
        elif reason == lldb.eStopReasonSignal and (number := stop_signal(thread)) in self._stop_signals:
            if self._resent.pop(tid, 0) != number:
                return tid, "SIGNAL", number
            self._owed[tid] = number
        elif (number := stop_signal(thread)) in IGNORED_SIGNALS and self._live.catches(number):
            self._owed[tid] = number
        return None

    def _arrives(self, tid: int, thread: lldb.SBThread) -> bool:
        """Whether a thread that was caught is at a breakpoint that stops it. True once for each arrival."""
        if tid not in self._caught or self._pc(tid, thread) not in self._breakpoints:
            return False
        self._caught.remove(tid)
        return self._breakpoints.stops(thread, self._pcs[tid])

    def _after_exec(self) -> _Event:
        self._live.handle_signals(self._stop_signals)
        self._breakpoints.clear()
        for state in (self._pcs, self._caught, self._on_site, self._owed, self._resent, self._unseen):
            state.clear()
        self._live.suspend(set())
        return self._live.pid, "EXEC", 0

    def _report(self, events: list[_Event]) -> bool:
        for tid, _, _ in events:
            self._reports += 1
            self._unseen[tid] = self._reports
        if events:
            self._send({"event": "stops", "events": events})
        return bool(events)

    # Going on

    def run(self, only: list[int] | None, kept: list[int], signals: list[list[int]], seen: int) -> None:
        if self._process is None:
            return
        if only is None:
            self._left_out = set()
        elif only != self._only:
            self._left_out = self._process.threads().keys() - only
        self._only, self._kept = only, set(kept)
        self._unseen = {tid: number for tid, number in self._unseen.items() if number > seen}
        self._owed.update((tid, number) for tid, number in signals)
        self._go()

    def _go(self) -> None:
        """Resumes what the last `run` allows, unless a thread halts on the way."""
        process, held = self._live, self._left_out | self._kept | self._unseen.keys()
        free = {tid: thread for tid, thread in process.threads().items() if tid not in held}
        for tid, thread in free.items():
            if tid in self._owed and self._deliver(tid, thread):
                return
            if self._arrives(tid, thread) and self._report([(tid, "BREAKPOINT", 0)]):
                return
            while thread.IsValid() and (tid in self._on_site or self._pc(tid, thread) in self._breakpoints):
                self._step(tid, thread)
                if self._examine():
                    return
        if free:
            process.suspend(held)
            process.watch_ignored_signals(True)
            process.resume()

    def _deliver(self, tid: int, thread: lldb.SBThread) -> bool:
        """lldb can pass on only the signal that a thread has last stopped for. True if the thread halts."""
        number = self._owed.pop(tid)
        if stop_signal(thread) != number:
            self._resent[tid] = number
            self._live.send_signal(tid, number)
            return False
        with self._breakpoints.lifted(self._pc(tid, thread)), self._live.passing(number):
            self._live.step_once(thread)
        return self._examine()

    def _step(self, tid: int, thread: lldb.SBThread) -> None:
        with self._breakpoints.lifted(self._pc(tid, thread)):
            self._live.step(thread)

    def step_instruction(self, tid: int) -> None:
        self._step(tid, self._live.thread(tid))
        self._examine(arrivals=False)

    @contextlib.contextmanager
    def calling(self, tid: int) -> Iterator[None]:
        """For whatever may make lldb run code on a thread."""
        if self._process:
            self._process.isolate(tid)
            self._process.watch_ignored_signals(False)
            self._process.drop_stop_request()
            self._in_call = True
        try:
            yield
        finally:
            self._in_call = False
            self._pcs.pop(tid, None)

    def interrupt_call(self) -> None:
        """Called on the thread that reads requests."""
        if self._in_call and self._process:
            self._process.request_stop()

    def detach(self) -> None:
        if self._process:
            if self._process.running:
                self._process.stop()
            process, self._process = self._process, None
            process.detach()
