"""The stops for a fatal signal and for a sanitizer's report, with what is known of the cause."""

import itertools
import re
import signal
from typing import TYPE_CHECKING

import attrs
from attrs import frozen

from dap_proxy import lazy
from dap_proxy.arch import cpu
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.errors import UserError
from dap_proxy.exceptions import cxx
from dap_proxy.native.debugger import Ended
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.core import CoreFile
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

if TYPE_CHECKING:
    from dap_proxy.inspection import diagnosis
else:
    diagnosis = lazy.module("dap_proxy.inspection.diagnosis")

# By signal and `si_code`.
_FAULTS = {
    (signal.SIGSEGV, 1): "nothing is mapped at address {:#x}",
    (signal.SIGSEGV, 2): "the memory at address {:#x} does not allow this access",
    (signal.SIGSEGV, 0x80): "an address is malformed or misaligned, and the processor does not say which",
    (signal.SIGBUS, 1): "address {:#x} is misaligned",
    (signal.SIGBUS, 2): "address {:#x} is past the end of a mapped file, or its storage is full",
    (signal.SIGFPE, 1): "an integer division by zero, or one that overflows, at {:#x}",
    (signal.SIGILL, 1): "the processor rejects the instruction at {:#x}",
    (signal.SIGILL, 2): "the processor rejects the instruction at {:#x}",
}
_DEPTH = 64
# The exception filter that stops at every signal of a crash's kind, before its handler runs.
HANDLED_SIGNALS = "handled_signals"
# A sanitizer calls this when it has printed a report, and before it ends the program.
SANITIZER_HOOK = "__sanitizer_report_error_summary"
# Leaks have no place to stop at, and a signal is described as without a sanitizer.
_SUMMARY = re.compile(
    r"SUMMARY: (\w+Sanitizer): (?!\d+ byte|(?:SEGV|BUS|FPE|ILL|ABRT|TRAP|stack-overflow)\b)(.*)"
)


@frozen
class _Signal:
    """`code` and `address` are those of its `siginfo_t`."""

    number: int
    code: int
    address: int
    # The sp and pc of the frame that it has interrupted.
    place: tuple[int, int]
    is_shown: bool = False


class Crashes:
    """Stops once for each crash, however many signals and reports it makes.

    A signal that the program has a handler for is passed on, since runtimes such as a JVM live on them. If
    the program then dies inside that handler, the stop is shown at the frame which the signal interrupted.
    """

    def __init__(self, target: Target, table: BreakpointTable) -> None:
        self._target = target
        self._table = table
        # By thread, the last signal that went to a handler.
        self._handled: dict[int, _Signal] = {}
        # The threads that have stopped for a sanitizer's report.
        self._reported: set[int] = set()
        self._sanitizers: set[Library] = set()
        self._watches_exit = False
        if target.is_live:
            target.watchers.append(self._libraries_changed)

    async def on_signal(self, tid: int, number: int) -> Stop | None:
        target, frames = self._target, await _newest_frames(self._target, tid)
        new = _Signal(number, *await target.native.signal_details(tid), (frames[0].sp, frames[0].pc))
        last, depth = self._handled.get(tid), self._handler_depth(tid, frames)
        stop = None
        if target.live.catches(tid, number) or target.live.ignores(tid, number):
            if not depth:
                is_wanted = HANDLED_SIGNALS in self._table.filters
                self._handled[tid] = attrs.evolve(new, is_shown=is_wanted)
                await self._watch_exit()
                stop = await _crash(target, tid, frames, new, "always") if is_wanted else None
        elif depth:
            stop = await self._crash_in_handler(tid, frames, depth)
        elif not (last == attrs.evolve(new, is_shown=True) or self._follows_report(tid, number, frames)):
            stop = await _crash(target, tid, frames, new)
            # A trap instruction of the program's own asks for a debugger, and is satisfied by the stop.
            number = 0 if number == signal.SIGTRAP and await self._pass_trap(tid, new) else number
        if stop is None:
            target.threads.release(tid, number)
        return stop and attrs.evolve(stop, signal=number)

    async def _pass_trap(self, tid: int, trap: _Signal) -> bool:
        """False for the trap of `__builtin_trap`, which is to end the program."""
        if cpu.TRAP_ADVANCE or trap.code != cpu.TRAP_CODE:
            return True
        pc = trap.place[1]
        if is_request := not self._target.has_fatal_trap(pc):
            await self._target.native.set_registers(tid, {cpu.PC: pc + len(cpu.TRAP_INSTRUCTION)})
        return is_request

    def _handler_depth(self, tid: int, frames: list[MachineFrame]) -> int:
        """How many of the newest frames belong to the handler of the thread's last signal."""
        last = self._handled.get(tid)
        places = [(frame.sp, frame.pc) if frame.lookup_pc == frame.pc else None for frame in frames]
        return places.index(last.place, 1) if last and last.place in places[1:] else 0

    async def _crash_in_handler(self, tid: int, frames: list[MachineFrame], depth: int) -> Stop | None:
        first, self._handled[tid] = self._handled[tid], attrs.evolve(self._handled[tid], is_shown=True)
        if first.is_shown:
            return None
        return attrs.evolve(await _crash(self._target, tid, frames[depth:], first), hidden_frames=depth)

    def _follows_report(self, tid: int, number: int, frames: list[MachineFrame]) -> bool:
        """A sanitizer may abort after its report."""
        caller = _aborter(frames) if number == signal.SIGABRT and tid in self._reported else None
        return bool(caller and caller.library in self._sanitizers)

    async def _watch_exit(self) -> None:
        if not self._watches_exit and (address := self._target.libraries.exported("_exit")):
            self._watches_exit = True
            await self._target.sites.add(Hook(address, self._on_exit, is_inherited=False))

    async def _on_exit(self, tid: int) -> Stop | None:
        """A handler may print what it knows, and end the program without a signal."""
        frames = await _newest_frames(self._target, tid)
        depth = self._handler_depth(tid, frames)
        return await self._crash_in_handler(tid, frames, depth) if depth else None

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        self._sanitizers.difference_update(gone)
        for library in new:
            if address := library.exported(SANITIZER_HOOK):
                self._sanitizers.add(library)
                await self._target.sites.add(Hook(address, self._on_report))

    async def _on_report(self, tid: int) -> Stop | None:
        target = self._target
        text = target.process.c_string((await target.native.registers(tid))[cpu.ARGUMENTS[0]])
        if summary := _SUMMARY.match(text.decode(errors="replace")):
            self._reported.add(tid)
            return _stop(tid, summary[1], summary[2])
        return await self._on_exit(tid)


async def in_core(target: Target, core: CoreFile) -> Stop:
    """A core that gcore or a debugger wrote has no fatal signal."""
    for library in target.libraries:
        if core.differs_from(library.elf, library.span.start):
            target.observer.say(
                f"{library.path} has changed since the core was written, so its frames and values are "
                "not to be trusted. Put the original build back.\n"
            )
    if core.missing_bytes:
        target.observer.say(
            f"The core file is cut short by {core.missing_bytes} bytes, so stacks and values may be missing. "
            "Raise `ulimit -c`, or make room on the disk.\n"
        )
    tid = core.threads()[0]
    is_fatal = target.has_fatal_trap((await target.native.registers(tid))[cpu.PC])
    if core.signal in (0, signal.SIGSTOP) or (core.signal == signal.SIGTRAP and not is_fatal):
        return Stop(StopReason.PAUSE, tid)
    fatal = _Signal(core.signal, *core.signal_details, (0, 0))
    return await _crash(target, tid, await _newest_frames(target, tid), fatal)


def _stop(tid: int, name: str, description: str, mode: str = "unhandled") -> Stop:
    info = {"exceptionId": name, "description": description, "breakMode": mode}
    return Stop(StopReason.EXCEPTION, tid, exception=info)


async def _newest_frames(target: Target, tid: int) -> list[MachineFrame]:
    machine = backtrace(target.process, target.libraries, await target.native.registers(tid))
    return list(itertools.islice(machine, _DEPTH))


def _aborter(frames: list[MachineFrame]) -> MachineFrame | None:
    """The frame that has called into the C library."""
    return next((frame for frame in frames if frame.library is not frames[0].library), None)


async def _crash(
    target: Target, tid: int, frames: list[MachineFrame], received: _Signal, mode: str = "unhandled"
) -> Stop:
    number, code, address = received.number, received.code, received.address
    name, cause = signal.Signals(number).name, ""
    is_overflow = number == signal.SIGSEGV and code in (1, 2) and _is_in_frames(address, frames)
    if number == signal.SIGABRT:
        cause = await _abort_message(target, tid, frames)
    elif is_overflow:
        cause = f"stack overflow, at address {address:#x}"
    elif code > 0:
        cause = _FAULTS.get((signal.Signals(number), code), "").format(address)
    description = ": ".join(filter(None, (signal.strsignal(number) or name, cause)))
    # After an overflow the stack is long to read, and has nothing to add.
    findings = [] if is_overflow else diagnosis.at_crash(target, tid, frames, number)
    lines = [line for finding in findings for line in ("", *finding.lines)]
    return _stop(tid, name, "\n".join([description, *lines]), mode)


def _is_in_frames(address: int, frames: list[MachineFrame]) -> bool:
    """A fault in the newest frames' own storage means that the stack has grown past its end."""
    return any(
        frame.sp - cpu.RED_ZONE - cpu.LONGEST_PUSH <= address < (frame.cfa or frame.sp + 8)
        for frame in frames[:3]
    )


async def _abort_message(target: Target, tid: int, frames: list[MachineFrame]) -> str:
    """glibc keeps the text of a failed assertion or heap check. `std::terminate` has its exception."""
    process = target.process
    try:
        if (variable := target.libraries.exported("__abort_msg")) and (record := process.integer(variable)):
            return process.c_string(record + 4).decode(errors="replace").strip()
        caller = _aborter(frames)
        if not (caller and (library := caller.library) and (runtime := library.defined("__cxa_get_globals"))):
            return ""
        # The user's own library may have the C++ runtime linked in.
        if kind_of(library) is Kind.SYSTEM or "terminate_handler" in (
            library.name_at(caller.lookup_pc) or ""
        ):
            handled = None if isinstance(process, CoreFile) else await cxx.being_handled(target, tid, runtime)
            return ": ".join(filter(None, ("ended by the C++ runtime", *(handled or ()))))
    except Ended:
        raise
    except UserError:
        pass
    return ""
