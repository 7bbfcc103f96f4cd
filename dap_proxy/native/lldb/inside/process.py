"""Resumes and stops the process, with some of its threads suspended."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import signal
import time
from collections.abc import Collection, Iterator

import lldb

from dap_proxy import syscalls
from dap_proxy.arch import cpu
from dap_proxy.native.signals import IGNORED_SIGNALS

from .frames import Failure, check

_JOURNAL = os.path.join(os.path.dirname(__file__), "..", "..", "journal.py")
_MOST_STEP_TRIES = 50


class Exited(Failure):
    def __init__(self) -> None:
        super().__init__("The program has ended.")


def stop_signal(thread: lldb.SBThread) -> int:
    is_signal = thread.GetStopReason() == lldb.eStopReasonSignal
    return int(thread.GetStopReasonDataAtIndex(0)) if is_signal else 0


class Process:
    def __init__(self, process: lldb.SBProcess, stop_signals: Collection[int], journal: str) -> None:
        self._process = process
        self._journal = os.open(journal, os.O_RDONLY)
        self._target = process.GetTarget()
        self._debugger = self._target.GetDebugger()
        self._listener = self._debugger.GetListener()
        self.pid = process.GetProcessID()
        self.running = False
        self.suspended: set[int] = set()
        self._stop_id = process.GetStopID(True)
        self._may_have_sigstop = False
        self.handle_signals(stop_signals)

    def handle_signals(self, stop_signals: Collection[int]) -> None:
        """An exec puts lldb's own table back, by which it swallows SIGINT."""
        self._signals = self._process.GetUnixSignals()
        for number in map(self._signals.GetSignalAtIndex, range(self._signals.GetNumSignals())):
            stops = number in stop_signals or number == signal.SIGSTOP
            self._signals.SetShouldStop(number, stops)
            self._signals.SetShouldNotify(number, stops)
            self._signals.SetShouldSuppress(number, stops)
        self._watches_ignored = False

    def watch_ignored_signals(self, on: bool) -> None:
        """Such a stop lets the proxy restart a system call. It would disturb a single step or a call."""
        for number in IGNORED_SIGNALS if on != self._watches_ignored else ():
            self._signals.SetShouldStop(number, on)
            self._signals.SetShouldNotify(number, on)
            self._signals.SetShouldSuppress(number, on)
        self._watches_ignored = on

    def _status_has(self, field: str, number: int) -> bool:
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/status", errors="replace") as status:
            mask = re.search(rf"^{field}:\s*(\w+)", status.read(), re.MULTILINE)
            return bool(mask and int(mask[1], 16) >> number - 1 & 1)
        return False

    def catches(self, number: int) -> bool:
        return self._status_has("SigCgt", number)

    def has_failed_call(self, thread: lldb.SBThread) -> bool:
        """Whether the thread is leaving a system call with EINTR, which the kernel will not restart."""
        if cpu.SYSCALL_NUMBER != cpu.RESULT:
            # The kernel has forgotten the call, but its number is still there.
            result, number = map(thread.GetFrameAtIndex(0).FindRegister, (cpu.RESULT, cpu.SYSCALL_NUMBER))
            return (
                result.GetValueAsSigned() == -errno.EINTR and number.GetValueAsSigned() in cpu.NEVER_RESTARTED
            )
        try:
            with open(f"/proc/{self.pid}/task/{thread.GetThreadID()}/syscall", "rb", buffering=0) as file:
                if int(file.read(16).split()[0]) not in cpu.NEVER_RESTARTED:
                    return False
        except (OSError, ValueError, IndexError):
            return False
        return bool(thread.GetFrameAtIndex(0).FindRegister(cpu.RESULT).GetValueAsSigned() == -errno.EINTR)

    def threads(self) -> dict[int, lldb.SBThread]:
        found = map(self._process.GetThreadAtIndex, range(self._process.GetNumThreads()))
        return {thread.GetThreadID(): thread for thread in found}

    def thread(self, tid: int) -> lldb.SBThread:
        thread = self._process.GetThreadByID(tid)
        if not thread.IsValid():
            raise Failure(f"Thread {tid} has ended.")
        return thread

    def _command(self, text: str) -> str:
        result = lldb.SBCommandReturnObject()
        self._debugger.GetCommandInterpreter().HandleCommand(text, result)
        return result.GetOutput() or ""

    # Going

    def suspend(self, tids: set[int]) -> None:
        for tid in tids - self.suspended:
            self._process.GetThreadByID(tid).Suspend()
        for tid in self.suspended - tids:
            self._process.GetThreadByID(tid).Resume()
        self.suspended = tids

    def isolate(self, tid: int) -> None:
        self.suspend(self.threads().keys() - {tid})

    def resume(self) -> None:
        self._stop_id = self._process.GetStopID(True)
        check(self._process.Continue())
        self.running = True

    def send_signal(self, tid: int, number: int) -> None:
        syscalls.signal_thread(self.pid, tid, number)

    @contextlib.contextmanager
    def passing(self, number: int) -> Iterator[None]:
        """A thread that has stopped for the signal gets it when it is resumed."""
        self._signals.SetShouldSuppress(number, False)
        try:
            yield
        finally:
            self._signals.SetShouldSuppress(number, number not in IGNORED_SIGNALS or self._watches_ignored)

    # Stopping

    def next_event(self) -> bool:
        """Waits for an event, a request's included. False after a second without."""
        event = lldb.SBEvent()
        if not self._listener.WaitForEvent(1, event):
            return False
        if lldb.SBProcess.EventIsProcessEvent(event):
            state = lldb.SBProcess.GetStateFromEvent(event)
            if state in (lldb.eStateExited, lldb.eStateDetached):
                self.running = False
                self._await_last_thread()
                raise Exited
            is_stop = state == lldb.eStateStopped and not lldb.SBProcess.GetRestartedFromEvent(event)
            if is_stop and self._process.GetStopID(True) != self._stop_id:
                self.running = False
        return True

    def request_stop(self) -> None:
        """lldb's own interrupt takes 100 ms, and one that meets a fork leaves the child stopped for good."""
        self._may_have_sigstop = True
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGSTOP)

    def stop(self) -> None:
        try:
            has_taker = any(int(tid) not in self.suspended for tid in os.listdir(f"/proc/{self.pid}/task"))
        except OSError:
            has_taker = True
        if has_taker:
            self.request_stop()
        else:
            self._process.SendAsyncInterrupt()
        while self.running:
            if not self.next_event():
                self._process.SendAsyncInterrupt()

    def drop_stop_request(self) -> None:
        """One that came too late for its stop is still pending, and would break off a call."""
        if self._may_have_sigstop:
            self._may_have_sigstop = False
            if self._status_has("ShdPnd", signal.SIGSTOP):
                os.kill(self.pid, signal.SIGCONT)

    def _finish(self) -> bool:
        """Waits for the stop that is due at once. False if it had to be forced."""
        while self.running:
            if not self.next_event():
                self.stop()
                return False
        return True

    # Single steps

    def step_once(self, thread: lldb.SBThread) -> bool:
        self.isolate(thread.GetThreadID())
        self.watch_ignored_signals(False)
        error = lldb.SBError()
        self._stop_id = self._process.GetStopID(True)
        thread.StepInstruction(False, error)
        check(error)
        self.running = True
        finished = self._finish()
        if thread.IsValid() and thread.GetStopReason() != lldb.eStopReasonPlanComplete:
            # lldb would take an interrupted step up again at the next resume.
            self._process.SetSelectedThread(thread)
            self._command("thread plan discard 1")
        return finished

    def step(self, thread: lldb.SBThread) -> None:
        """Runs the instruction at the pc. The handler of a pending signal runs to its end first."""
        frame = thread.GetFrameAtIndex(0)
        start = frame.GetSP(), frame.GetPC()
        for _ in range(_MOST_STEP_TRIES):
            if not self.step_once(thread) or not thread.IsValid():
                return
            frame = thread.GetFrameAtIndex(0)
            sp, pc = frame.GetSP(), frame.GetPC()
            if abs(sp - start[0]) > cpu.CONTEXT_PC and start in self._interrupted_places(frame):
                if not self._run_to(thread, start[1]):
                    return
            elif (sp, pc) != start or stop_signal(thread) != signal.SIGSTOP:
                return

    def _interrupted_places(self, frame: lldb.SBFrame) -> Iterator[tuple[int, int]]:
        """The sp and pc that a signal handler would return to, if the frame is one instruction into one."""
        for context in (
            frame.FindRegister(cpu.ARGUMENTS[2]).GetValueAsUnsigned(),
            frame.GetSP() + cpu.HANDLER_CONTEXT,
        ):
            yield self._word(context + cpu.CONTEXT_SP), self._word(context + cpu.CONTEXT_PC)

    def _word(self, address: int) -> int:
        return int(self._process.ReadPointerFromMemory(address % 2**64, lldb.SBError()))

    def _run_to(self, thread: lldb.SBThread, address: int) -> bool:
        made = self._target.BreakpointCreateByAddress(address)
        try:
            self.resume()
            while self._finish() and thread.GetFrameAtIndex(0).GetPC() != address:
                if stop_signal(thread) != signal.SIGSTOP:
                    break
                self.resume()
            return bool(thread.GetFrameAtIndex(0).GetPC() == address)
        finally:
            self._target.BreakpointDelete(made.GetID())

    # The end

    def _await_last_thread(self) -> None:
        """lldb may report the end while threads are still dying, and reports its server's death alike."""
        deadline = time.monotonic() + 1
        while not self.is_gone() and time.monotonic() < deadline:
            time.sleep(0.005)

    def is_gone(self) -> bool:
        try:
            with open(f"/proc/{self.pid}/stat", "rb") as stat:
                fields = stat.read().rpartition(b")")[2].split()
        except OSError:
            return True
        return fields[0] in b"ZX" and int(fields[17]) <= 1

    def exit_code(self) -> int:
        """Negative for a signal, which only lldb-server's last packet tells from an exit status."""
        last = re.findall(
            r"read packet: \$([WX])([0-9a-f]{2})[;#]", self._command("process plugin packet history")
        )
        if last:
            return int(last[-1][1], 16) * (-1 if last[-1][0] == "X" else 1)
        status = int(self._process.GetExitStatus())
        # Nothing else ends a process whose threads are all stopped.
        return status if status >= 0 else -signal.SIGKILL

    def _remove_traps(self) -> None:
        """There are some only if the proxy has died."""
        import runpy

        traps = runpy.run_path(_JOURNAL)["Journal"](self._journal).remove_traps(self.pid)
        for thread in self.threads().values() if traps else ():
            frame = thread.GetFrameAtIndex(0)
            if stop_signal(thread) == signal.SIGTRAP and frame.GetPC() - cpu.TRAP_ADVANCE in traps:
                frame.SetPC(frame.GetPC() - cpu.TRAP_ADVANCE)

    def detach(self) -> None:
        self._remove_traps()
        self._target.DeleteAllBreakpoints()
        self._target.DeleteAllWatchpoints()
        self.suspend(set())
        # Drops the SIGSTOPs that are still on their way to threads which stopped for another reason.
        os.kill(self.pid, signal.SIGCONT)
        check(self._process.Detach())
