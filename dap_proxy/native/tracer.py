"""The proxy's own ptrace backend, for a child that has not stopped yet. It starts in microseconds.

It knows no debug information. A question about that gets an empty answer, and calls `on_need`, upon which the
child is handed over to gdb or lldb.
"""

import contextlib
import itertools
import os
import signal
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import anyio
import anyio.abc
from attrs import define

from dap_proxy.arch import cpu
from dap_proxy.arch import ptrace as layout
from dap_proxy.binary.unwind import Registers
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.native.journal import TrapLog
from dap_proxy.native.records import FrameRef, Place, StopCause, StopEvent
from dap_proxy.native.signals import ASYNCHRONOUS_SIGNALS, STOP_SIGNALS
from dap_proxy.process import ptrace
from dap_proxy.process.libraries import Library
from dap_proxy.process.ptrace import Event, Request
from dap_proxy.waiting import Signal

# Each event, and a mark on the stops at system calls.
_OPTIONS = sum(1 << event for event in Event if event is not Event.STOP) | 1
_AT_SYSCALL = signal.SIGTRAP | 0x80


@define
class Thread:
    is_halted: bool = False
    # How it goes on from a stop that is nobody's business. None while it is to halt.
    request: Request | None = None
    # It has had its hit at the breakpoint that it stands on.
    has_hit: bool = False
    # A signal has stopped the whole process, and SIGCONT has yet to come.
    is_suspended: bool = False
    # The signal that it has stopped for and not been given: `si_signo`, `si_code` and `si_addr`.
    signal: tuple[int, int, int] | None = None


def _write(pid: int, changes: Iterable[tuple[int, bytes]]) -> None:
    """No descriptor is kept, as there may be a thousand children."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for address, data in changes:
            with contextlib.suppress(OSError):
                os.pwrite(memory.fileno(), data, address)


class Tracer(Debugger):
    """Conditions and the threads of breakpoints are left to the hooks, which have to cope without anyway."""

    reads_symbols = knows_fortran = False

    def __init__(self, name: str, changed: Signal, log: TrapLog, on_need: Callable[[], None]) -> None:
        """`name` is that of the debugger whose cached answers it shares."""
        super().__init__("", changed)
        self.name = name
        self.pid = 0
        self.threads: dict[int, Thread] = {}
        self._on_need = on_need
        self._log = log
        self._handles = itertools.count(1)
        self._addresses: dict[int, int] = {}
        # The bytes that each breakpoint has replaced.
        self.sites: dict[int, bytes] = {}
        # Children of vfork share the memory, which has no breakpoints meanwhile.
        self._sharers = 0
        self._visited: set[int] = set()

    @property
    def is_suspended(self) -> bool:
        """A call into the process would not return, and a debugger would set it going."""
        return any(thread.is_suspended for thread in self.threads.values())

    def write(self, changes: Iterable[tuple[int, bytes]]) -> None:
        _write(self.pid, changes)

    # Life cycle

    async def start(self, tasks: anyio.abc.TaskGroup) -> None:
        pass

    def seize(self, pid: int) -> None:
        """Raises OSError. Each thread runs on until the next `halt`."""
        self.pid = pid
        while new := set(map(int, os.listdir(f"/proc/{pid}/task"))) - self.threads.keys():
            for tid in new:
                ptrace.call(Request.SEIZE, tid, 0, _OPTIONS)
                self._follow(tid, Request.CONTINUE)

    async def attach(self, pid: int) -> None:
        self.seize(pid)
        await self.halt()

    def _follow(self, tid: int, request: Request | None) -> None:
        self.threads[tid] = Thread(request=request)
        ptrace.follow(tid, self._take)

    async def detach(self) -> None:
        with contextlib.suppress(Ended):
            await self.halt()
            self.remove_all()
            for tid in self.interrupted & self.threads.keys():
                with contextlib.suppress(ProcessLookupError):
                    if changes := ptrace.restarting(tid, ptrace.registers(tid)):
                        ptrace.set_registers(tid, changes)
            self.let_go()

    def let_go(self) -> None:
        """Of halted threads. Each gets the signal that it has stopped for."""
        for tid, thread in self.threads.items():
            with contextlib.suppress(ProcessLookupError):
                ptrace.call(Request.DETACH, tid, 0, thread.signal[0] if thread.signal else 0)
                ptrace.unfollow(tid)
        self._end()

    def _end(self) -> None:
        self.threads, self.sites = {}, {}
        self._log.forget(self.pid)
        self.ended(0)

    # Stops

    def _take(self, tid: int, status: int) -> None:
        thread, event, number = self.threads.get(tid), status >> 16, os.WSTOPSIG(status)
        if event == Event.EXEC:
            # The thread has taken the leader's id, and the others are gone.
            self.threads = {tid: Thread()}
            return self.let_go()
        if thread is None or event == Event.EXIT or not os.WIFSTOPPED(status):
            # A leader that ends before the others would never halt again.
            self.threads.pop(tid, None)
            if os.WIFSTOPPED(status):
                for child in ptrace.unnamed_children(tid):
                    self._disown(child)
                with contextlib.suppress(ProcessLookupError):
                    ptrace.call(Request.CONTINUE, tid)
            return self._changed.notify() if self.threads else self._end()
        registers = ptrace.registers(tid)
        if event == Event.STOP:
            self._interrupted(tid, thread, registers, number != signal.SIGTRAP)
        elif event:
            self._forked(tid, thread, Event(event))
        elif number == _AT_SYSCALL:
            self._halt(thread)
        elif number in STOP_SIGNALS:
            self._signalled(tid, thread, registers)
        else:
            # A signal that the program ignores may have broken off a system call.
            self._pass(tid, thread, number, must_halt=ptrace.is_broken_off(registers))

    def _halt(self, thread: Thread) -> None:
        thread.is_halted, thread.request = True, None
        self._changed.notify()

    def _pass(self, tid: int, thread: Thread, number: int = 0, must_halt: bool = False) -> None:
        """Any stop uses up a request to halt."""
        if must_halt or thread.request is None:
            ptrace.call(Request.INTERRUPT, tid)
        ptrace.call(thread.request or Request.CONTINUE, tid, 0, number)

    def _interrupted(self, tid: int, thread: Thread, registers: Registers, is_suspended: bool) -> None:
        was_suspended, thread.is_suspended = thread.is_suspended, is_suspended
        number, code, _ = ptrace.signal_details(tid, is_queued=True)
        if number in STOP_SIGNALS and code > 0 and not is_suspended:
            # Its last instruction has trapped, and that is the stop to report.
            ptrace.call(Request.CONTINUE, tid)
        elif (
            ptrace.is_broken_off(registers)
            and thread.request in (None, Request.CONTINUE)
            and not is_suspended
        ):
            self.interrupted.add(tid)
            self._halt(thread)
        elif thread.request is None or (thread.request is Request.CONTINUE and was_suspended > is_suspended):
            # Whatever has waited for SIGCONT gets its turn before the thread.
            self._halt(thread)
        else:
            self._resume(tid, thread, thread.request)

    def _signalled(self, tid: int, thread: Thread, registers: Registers) -> None:
        number, code, _ = details = ptrace.signal_details(tid)
        site, was_stepping = (
            registers[cpu.PC] - cpu.TRAP_ADVANCE,
            thread.request is Request.SINGLE_STEP,
        )
        self._halt(thread)
        if (number, code) == (signal.SIGTRAP, cpu.TRAP_CODE) and site in self.sites:
            ptrace.set_registers(tid, {cpu.PC: site})
            thread.has_hit = True
            self.report(StopEvent(tid, StopCause.BREAKPOINT))
        elif not (was_stepping and number == signal.SIGTRAP and code in cpu.STEP_CODES):
            thread.signal = details
            self.report(StopEvent(tid, StopCause.SIGNAL, number))
            # A call into the program ends with a trap.
            if number != signal.SIGTRAP:
                self._on_need()

    def _forked(self, tid: int, thread: Thread, event: Event) -> None:
        new = ptrace.newborn(tid, event)
        if event is Event.CLONE and os.path.exists(f"/proc/{self.pid}/task/{new}"):
            self._follow(new, thread.request and Request.CONTINUE)
        elif event is Event.VFORK_DONE:
            self._sharers -= 1
            self._arm(self.sites)
        else:
            self._sharers += event is Event.VFORK
            self._disown(new)
        self._pass(tid, thread)

    def _disown(self, child: int) -> None:
        _write(child, self.sites.items())
        ptrace.follow(child, _let_child_go)

    # Threads

    def _resume(self, tid: int, thread: Thread, request: Request, number: int = 0) -> None:
        thread.is_halted, thread.request, thread.has_hit, thread.signal = False, request, False, None
        self._registers.pop(tid, None)
        waits = thread.is_suspended and request is Request.CONTINUE
        with contextlib.suppress(ProcessLookupError):
            ptrace.call(Request.LISTEN if waits else request, tid, 0, number)

    async def _until_halted(self, tids: Collection[int] | None) -> None:
        def are_halted() -> bool:
            return all(it.is_halted for tid, it in self.threads.items() if tids is None or tid in tids)

        await self._changed.until(are_halted)
        self.check()

    async def go(self, tid: int, request: Request) -> None:
        """Runs one thread up to its next stop of that kind. No signal handler runs meanwhile."""
        thread = self._thread(tid)
        with contextlib.suppress(ProcessLookupError), anyio.CancelScope(shield=True):
            blocked = ptrace.blocked_signals(tid)
            ptrace.call(Request.SET_SIGNAL_MASK, tid, 8, ASYNCHRONOUS_SIGNALS)
            self._resume(tid, thread, request)
            await self._until_halted([tid])
            ptrace.call(Request.SET_SIGNAL_MASK, tid, 8, blocked.to_bytes(8, "little"))

    def _waiting(self, only: Collection[int] | None, kept: Collection[int]) -> list[tuple[int, Thread]]:
        others = {*kept, *self._visited, *(event.tid for event in self.events)}
        return [
            (tid, thread)
            for tid, thread in self.threads.items()
            if thread.is_halted and tid not in others and (only is None or tid in only)
        ]

    async def prepare_run(
        self, only: Collection[int] | None, kept: Collection[int], signals: Collection[int]
    ) -> None:
        for tid, thread in self._waiting(only, kept):
            if thread.has_hit and tid not in signals and (await self.registers(tid))[cpu.PC] in self.sites:
                await self.step_instruction(tid)

    async def run(self, only: Collection[int] | None, kept: Collection[int], signals: dict[int, int]) -> None:
        await self.prepare_run(only, kept, signals)
        for tid, thread in self._waiting(only, kept):
            if tid in self.interrupted:
                self._changed.notify()
            else:
                self._resume(tid, thread, Request.CONTINUE, signals.pop(tid, 0))

    async def halt(self, only: Collection[int] | None = None) -> None:
        for tid, thread in self.threads.items():
            if not thread.is_halted and thread.request and (only is None or tid in only):
                thread.request = None
                with contextlib.suppress(ProcessLookupError):
                    ptrace.call(Request.INTERRUPT, tid)
        await self._until_halted(only)

    async def visit(self, tid: int, visit: Callable[[Registers], object]) -> None:
        """Halts a thread for a look. Whoever runs the child lets it go on, as after any halt."""
        self._visited.add(tid)
        try:
            if self._thread(tid).request is Request.CONTINUE:
                await self.halt([tid])
            await self._until_halted([tid])
            visit(await self.registers(tid))
        finally:
            self._visited.discard(tid)
            self._changed.notify()

    async def step_instruction(self, tid: int) -> None:
        pc = (await self.registers(tid))[cpu.PC]
        in_the_way = {pc: self.sites[pc]} if pc in self.sites else {}
        if in_the_way:
            await self.halt()
        self.write(in_the_way.items())
        await self.go(tid, Request.SINGLE_STEP)
        self._arm(in_the_way)

    def _thread(self, tid: int) -> Thread:
        self.check()
        if tid not in self.threads:
            raise UserError(f"Thread {tid} has ended.")
        return self.threads[tid]

    # Breakpoints

    def _arm(self, addresses: Iterable[int]) -> None:
        if not self._sharers:
            self.write((address, cpu.TRAP_INSTRUCTION) for address in addresses)

    def insert_all(self, addresses: Iterable[int]) -> None:
        """They stay until `remove_all`."""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            new = {
                at: os.pread(memory.fileno(), len(cpu.TRAP_INSTRUCTION), at)
                for at in set(addresses) - self.sites.keys()
            }
        self._log.note(self.pid, new)
        self.sites |= new
        self._arm(new)

    def remove_all(self) -> None:
        self.write(self.sites.items())
        self.sites = {}

    async def insert(self, address: int, condition: str = "", tid: int = 0) -> int:
        self.check()
        self.insert_all([address])
        self._addresses[handle := next(self._handles)] = address
        return handle

    async def remove(self, handle: int) -> None:
        address = self._addresses.pop(handle)
        if address not in self._addresses.values():
            # A thread that has just trapped there could not be told from one at a trap of the program's.
            await self.halt()
            self.write([(address, self.sites.pop(address))])

    # What the script in a debugger would answer

    async def _ask(self, operation: str, **arguments: Any) -> Any:
        if operation not in ("registers", "set_registers"):
            self._on_need()
            return {"signal_details": (0, 0)}.get(operation, [])
        thread, tid = self._thread(arguments["tid"]), arguments["tid"]
        try:
            if operation == "set_registers":
                if cpu.PC in arguments["values"]:
                    thread.has_hit, thread.signal = True, None
                ptrace.set_registers(tid, layout.outside_syscall(arguments["values"]))
            return layout.general_registers(ptrace.registers(tid))
        except ProcessLookupError:
            raise UserError(f"Thread {tid} has ended.") from None

    async def describe(self, addresses: Sequence[int]) -> list[list[Place]]:
        self._on_need()
        return [[] for _ in addresses]

    async def resolve_line(self, library: Library, file: str, line: int) -> list[int]:
        return list(await self._ask("resolve_line"))

    async def resolve_function(self, library: Library, name: str) -> list[int]:
        return list(await self._ask("resolve_function"))

    async def command(self, text: str, frame: FrameRef | None) -> str:
        return "".join(await self._ask("command"))

    def interrupt_evaluation(self) -> None:
        pass


def _let_child_go(pid: int, status: int) -> None:
    ptrace.call(Request.DETACH, pid)
    ptrace.unfollow(pid)
