"""The stops for a fatal signal and for a sanitizer's report, with what is known of the cause."""

import itertools
import re
import signal

from dap_proxy.errors import UserError
from dap_proxy.exceptions import cxx
from dap_proxy.native.debugger import Ended
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.core import CoreFile
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

# By signal and `si_code`.
_FAULTS = {
    (signal.SIGSEGV, 1): "nothing is mapped at address {:#x}",
    (signal.SIGSEGV, 2): "the memory at address {:#x} does not allow this access",
    (signal.SIGSEGV, 0x80): "an address is malformed or misaligned, and the processor does not say which",
    (signal.SIGBUS, 1): "address {:#x} is misaligned",
    (signal.SIGBUS, 2): "address {:#x} is past the end of a mapped file, or its storage is full",
    (signal.SIGFPE, 1): "an integer division by zero, or one that overflows, at {:#x}",
    (signal.SIGILL, 2): "the processor rejects the instruction at {:#x}",
}
_RED_ZONE = 128
_DEPTH = 16
# A sanitizer calls this when it has printed a report, and before it ends the program.
SANITIZER_HOOK = "__sanitizer_report_error_summary"
# Leaks have no place to stop at, and a signal has had its stop before the sanitizer's handler reports it.
_SUMMARY = re.compile(
    r"SUMMARY: (\w+Sanitizer): (?!\d+ byte|(?:SEGV|BUS|FPE|ILL|ABRT|TRAP|stack-overflow)\b)(.*)"
)


class Crashes:
    """Stops once for each crash, however many signals and reports it makes."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._shown: set[tuple[int, int]] = set()
        self._hooks: dict[Library, Hook] = {}
        if not isinstance(target.process, CoreFile):
            target.watchers.append(self._libraries_changed)

    async def on_signal(self, tid: int, number: int) -> Stop | None:
        target = self._target
        code, address = await target.native.signal_details(tid)
        frames = await _newest_frames(target, tid)
        # A handler such as faulthandler's raises its signal again. A sanitizer may abort after its report.
        is_repeat = (tid, number) in self._shown and code <= 0 and number != signal.SIGTRAP
        is_sequel = (
            number == signal.SIGABRT
            and any(shown == tid for shown, _ in self._shown)
            and (caller := _aborter(frames))
            and caller.library in self._hooks
        )
        self._shown.add((tid, number))
        if is_repeat or is_sequel:
            target.native.release(tid, number)
            return None
        return await _crash(target, tid, frames, number, code, address)

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        for library in self._hooks.keys() & gone:
            await self._target.sites.remove(self._hooks.pop(library))
        for library in new:
            if hook := library.exported(SANITIZER_HOOK):
                self._hooks[library] = Hook(hook, self._on_report)
                await self._target.sites.add(self._hooks[library])

    async def _on_report(self, tid: int) -> Stop | None:
        target = self._target
        text = target.process.c_string((await target.native.registers(tid))["rdi"]).decode(errors="replace")
        if summary := _SUMMARY.match(text):
            self._shown.add((tid, 0))
            return _stop(tid, summary[1], summary[2], 0)
        return None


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
    if core.signal in (0, signal.SIGSTOP, signal.SIGTRAP):
        return Stop("pause", tid)
    return await _crash(target, tid, await _newest_frames(target, tid), core.signal, *core.signal_details)


def _stop(tid: int, name: str, description: str, number: int) -> Stop:
    info = {"exceptionId": name, "description": description, "breakMode": "unhandled"}
    return Stop("exception", tid, exception=info, signal=number)


async def _newest_frames(target: Target, tid: int) -> list[MachineFrame]:
    machine = backtrace(target.process, target.libraries, await target.native.registers(tid))
    return list(itertools.islice(machine, _DEPTH))


def _aborter(frames: list[MachineFrame]) -> MachineFrame | None:
    """The frame that has called into the C library."""
    return next((frame for frame in frames if frame.library is not frames[0].library), None)


async def _crash(
    target: Target, tid: int, frames: list[MachineFrame], number: int, code: int, address: int
) -> Stop:
    """`code` and `address` are those of the signal's `siginfo_t`."""
    name, cause = signal.Signals(number).name, ""
    if number == signal.SIGABRT:
        cause = await _abort_message(target, tid, frames)
    elif number == signal.SIGSEGV and code in (1, 2) and _is_in_frames(address, frames):
        cause = f"stack overflow, at address {address:#x}"
    elif code > 0:
        cause = _FAULTS.get((signal.Signals(number), code), "").format(address)
    description = ": ".join(filter(None, (signal.strsignal(number) or name, cause)))
    # A trap instruction of the program's own asks for a debugger, and is satisfied by the stop.
    return _stop(tid, name, description, 0 if number == signal.SIGTRAP else number)


def _is_in_frames(address: int, frames: list[MachineFrame]) -> bool:
    """A fault in the newest frames' own storage means that the stack has grown past its end."""
    return any(frame.sp - _RED_ZONE - 8 <= address < (frame.cfa or frame.sp + 8) for frame in frames[:3])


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
