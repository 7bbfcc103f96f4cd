"""The stops for a fatal signal and for a sanitizer's report, with what is known of the cause."""

import itertools
import re
import signal

from dap_proxy.control import cxx
from dap_proxy.control.events import Stop
from dap_proxy.control.image import Image
from dap_proxy.control.sites import Claim
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.core import CoreFile
from dap_proxy.process.libraries import Library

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
_SUMMARY = re.compile(r"SUMMARY: (\w+Sanitizer): (?!\d+ byte)(.*)")


class Crashes:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._shown: set[tuple[int, int]] = set()
        image.watchers.append(self._libraries_changed)

    async def on_signal(self, tid: int, number: int) -> Stop | None:
        """A handler such as faulthandler's raises its signal again, which is the same crash."""
        image = self._image
        code, address = await image.native.signal_details(tid)
        if (tid, number) in self._shown and code <= 0 and number != signal.SIGTRAP:
            image.native.release(tid, number)
            return None
        self._shown.add((tid, number))
        return await _crash(image, tid, number, code, address)

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        for library in () if isinstance(self._image.process, CoreFile) else new:
            # A sanitizer calls this when it has printed a report, and before it ends the program.
            if hook := library.exported("__sanitizer_report_error_summary"):
                await self._image.sites.add(Claim(hook, self._on_report))

    async def _on_report(self, tid: int) -> Stop | None:
        image = self._image
        text = image.process.c_string((await image.native.registers(tid))["rdi"]).decode(errors="replace")
        summary = _SUMMARY.match(text)
        # The sanitizer's own signal handler reports a crash that has been shown.
        if not summary or any(
            (tid, number) in self._shown for number in signal.Signals if number != signal.SIGTRAP
        ):
            return None
        # With abort_on_error, it goes on to abort.
        self._shown.add((tid, signal.SIGABRT))
        return _stop(tid, summary[1], summary[2], 0)


async def in_core(image: Image, core: CoreFile) -> Stop:
    """A core that gcore or a debugger wrote has no fatal signal."""
    for library in image.libraries:
        if core.differs_from(library.elf, library.span.start):
            image.observer.say(
                f"{library.path} has changed since the core was written, so its frames and values are "
                "not to be trusted. Put the original build back.\n"
            )
    if core.missing_bytes:
        image.observer.say(
            f"The core file is cut short by {core.missing_bytes} bytes, so stacks and values may be missing. "
            "Raise `ulimit -c`, or make room on the disk.\n"
        )
    tid = core.threads()[0]
    if core.signal in (0, signal.SIGSTOP, signal.SIGTRAP):
        return Stop("pause", tid)
    return await _crash(image, tid, core.signal, *core.signal_details)


def _stop(tid: int, name: str, description: str, number: int) -> Stop:
    info = {"exceptionId": name, "description": description, "breakMode": "unhandled"}
    return Stop("exception", tid, exception=info, signal=number)


async def _crash(image: Image, tid: int, number: int, code: int, address: int) -> Stop:
    """`code` and `address` are those of the signal's `siginfo_t`."""
    machine = backtrace(image.process, image.libraries, await image.native.registers(tid))
    frames = list(itertools.islice(machine, _DEPTH))
    name, cause = signal.Signals(number).name, ""
    if number == signal.SIGABRT:
        cause = await _abort_message(image, tid, frames)
    elif number == signal.SIGSEGV and code in (1, 2) and _is_in_frames(address, frames):
        cause = f"stack overflow, at address {address:#x}"
    elif code > 0:
        cause = _FAULTS.get((signal.Signals(number), code), "").format(address)
    description = ": ".join(filter(None, (signal.strsignal(number) or name, cause)))
    # A trap instruction of the program's own asks for a debugger, and is satisfied by the stop.
    return _stop(tid, name, description, 0 if number == signal.SIGTRAP else number)


def _is_in_frames(address: int, frames: list[MachineFrame]) -> bool:
    """A fault in the newest frames' own storage means that the stack has grown past its end."""
    return any(frame.sp - _RED_ZONE - 8 <= address < (frame.end or frame.sp + 8) for frame in frames[:3])


async def _abort_message(image: Image, tid: int, frames: list[MachineFrame]) -> str:
    """glibc keeps the text of a failed assertion or heap check. `std::terminate` has its exception."""
    process = image.process
    try:
        if (variable := image.libraries.exported("__abort_msg")) and (record := process.integer(variable)):
            return process.c_string(record + 4).decode(errors="replace").strip()
        runtimes = (frame.library.exported("__cxa_get_globals") for frame in frames if frame.library)
        if get_globals := next(filter(None, runtimes), None):
            handled = (
                None if isinstance(process, CoreFile) else await cxx.being_handled(image, tid, get_globals)
            )
            return ": ".join(filter(None, ("terminated by the C++ runtime", *(handled or ()))))
    except Ended:
        raise
    except UserError:
        pass
    return ""
