"""Catches a thread that enters a library which has too many places to put a trap at each.

The library loses its execute permission, and gets it back a window at a time as threads fault on it.
"""

import mmap
import signal
from collections import deque
from collections.abc import Iterable, Sequence

from attrs import frozen

from dap_proxy.arch import cpu
from dap_proxy.arch.assembler import Local
from dap_proxy.arch.cpu import Syscall
from dap_proxy.binary.elf import PAGE
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.target.calls import Calls
from dap_proxy.target.threads import Threads

_WINDOW = max(32 << 10, PAGE)
_EXECUTABLE = mmap.PROT_READ | mmap.PROT_EXEC
_SIGACTION_SIZE, _SIGSET_SIZE = 32, 8
_MOST_RECENT_WINDOWS = 96
_MOST_SINGLE_CALLS = 3
_PT_GNU_RELRO = 0x6474E552


@frozen
class Window:
    library: Library
    start: int

    @property
    def spans(self) -> list[range]:
        """The code in it."""
        stop = self.start + _WINDOW
        return [
            it
            for span in self.library.code
            if (it := range(max(self.start, span.start), min(stop, span.stop)))
        ]


def _without(spans: Iterable[range], windows: set[int]) -> list[range]:
    edges = [0, *(edge for window in sorted(windows) for edge in (window, window + _WINDOW)), 2**64]
    gaps = list(zip(edges[::2], edges[1::2], strict=True))
    return [
        it
        for span in spans
        for low, high in gaps
        if (it := range(max(low, span.start), min(high, span.stop)))
    ]


def _stub_windows(library: Library) -> set[int]:
    """Those that hold nothing but the linker's jumps to functions."""
    stubs = library.elf.sections.get(".plt")
    span = library.moved(range(stubs.address, stubs.address + stubs.size)) if stubs else range(0)
    return set(range(span.start + _WINDOW - 1 & -_WINDOW, span.stop & -_WINDOW, _WINDOW))


class PageGuards:
    """Each `tid` here is a thread that can be borrowed for system calls."""

    def __init__(
        self, native: Debugger, threads: Threads, calls: Calls, process: LiveProcess, libraries: Libraries
    ) -> None:
        self._native = native
        self._threads = threads
        self._calls = calls
        self._process = process
        self._libraries = libraries
        # For each guarded library, the starts of the windows that are executable again.
        self._open: dict[Library, set[int]] = {}
        # Windows that steps have opened. The next tends to pass the same glue, and starts with them open.
        self._recent: deque[Window] = deque(maxlen=_MOST_RECENT_WINDOWS)
        self._fault_handler = b""
        self._blocking: set[int] = set()
        self._faulted: set[int] = set()

    @property
    def libraries(self) -> list[Library]:
        return list(self._open)

    async def are_allowed(self, tid: int) -> bool:
        """PR_SET_MDWE, seccomp or SELinux may refuse to give the permission back. Leaves every thread halted.

        The trial is on a page that the loader has changed and then made read-only, as traps do to code.
        """
        pages = (
            each.bias + segment.address & -PAGE
            for each in self._libraries
            for segment in each.elf.segments
            if segment.kind == _PT_GNU_RELRO and segment.address % PAGE + segment.size >= PAGE
        )
        if self._open or not (page := next(pages, 0)):
            return True
        await self._threads.halt()
        mprotect, failed = self._calls.function("mprotect"), Local(0)
        trial = failed.set(mprotect(page, PAGE, _EXECUTABLE).as_int()), mprotect(page, PAGE, mmap.PROT_READ)
        return not (await self._calls.call(tid, *trial))[failed.number]

    async def guard(self, library: Library, tid: int) -> list[Window]:
        """Gives the windows that stay executable, and so need their traps. Leaves every thread halted."""
        await self._threads.halt()
        if not self._open:
            await self._note_signal_state(tid)
        recent = [window for window in set(self._recent) if window.library is library]
        self._open[library] = {window.start for window in recent} | _stub_windows(library)
        await self._protect(tid, _without(library.code, self._open[library]), mmap.PROT_READ)
        return recent

    def forget(self, library: Library) -> None:
        """It has been unloaded."""
        self._open.pop(library, None)
        self._recent = deque((it for it in self._recent if it.library is not library), _MOST_RECENT_WINDOWS)

    async def remove_all(self, tid: int) -> None:
        if self._open:
            await self._note_faults()
        while self._open:
            await self._protect(tid, self._open.popitem()[0].code, _EXECUTABLE)

    async def take_fault(self, tid: int, pc: int) -> list[Window] | None:
        """For a thread with a SIGSEGV. If a guard has caused it, gives the windows that are now open."""
        closed = self._closed_windows(pc)
        if not closed and tid not in self._faulted:
            return None
        self._faulted.discard(tid)
        for window in closed:
            await self._note_faults()
            self._open[window.library].add(window.start)
            self._recent.append(window)
            await self._protect(tid, window.spans, _EXECUTABLE)
        await self._restore_signal_state(tid)
        return closed

    def _closed_windows(self, pc: int) -> list[Window]:
        """Those that the instruction at this address may lie in."""
        library = self._libraries.at(pc)
        if library is None or library not in self._open or not any(pc in span for span in library.code):
            return []
        starts = {pc & -_WINDOW, pc + cpu.LONGEST_INSTRUCTION & -_WINDOW}
        return [Window(library, start) for start in starts - self._open[library]]

    async def _note_faults(self) -> None:
        """Must precede any reopening, after which the guard's faults cannot be told from real ones."""
        await self._threads.halt()
        for event in self._threads.pending:
            is_fault = event.cause is StopCause.SIGNAL and event.detail == signal.SIGSEGV
            if is_fault and self._closed_windows((await self._native.registers(event.tid))[cpu.PC]):
                self._faulted.add(event.tid)

    async def _protect(self, tid: int, spans: Sequence[range], protection: int) -> None:
        if len(spans) > _MOST_SINGLE_CALLS:
            mprotect = self._calls.function("mprotect")
            await self._calls.call(tid, *(mprotect(span.start, len(span), protection) for span in spans))
        else:
            for span in spans:
                await self._calls.syscall(tid, Syscall.MPROTECT, span.start, len(span), protection)
        for span in spans if protection == _EXECUTABLE else ():
            self._process.flush_code(span)

    async def _buffer(self, tid: int) -> int:
        return (await self._native.registers(tid))[cpu.SP] - cpu.RED_ZONE - _SIGACTION_SIZE - _SIGSET_SIZE

    async def _note_signal_state(self, tid: int) -> None:
        process, buffer = self._process, await self._buffer(tid)
        await self._calls.syscall(tid, Syscall.RT_SIGACTION, signal.SIGSEGV, 0, buffer, _SIGSET_SIZE)
        self._fault_handler = process.read(buffer, _SIGACTION_SIZE)
        self._blocking = {each for each in process.threads() if process.blocks(each, signal.SIGSEGV)}

    async def _restore_signal_state(self, tid: int) -> None:
        """When a thread that blocks SIGSEGV faults, the kernel unblocks it and resets the handler."""
        process, syscall = self._process, self._calls.syscall
        # A thread that has started since is taken to block SIGSEGV if it blocks SIGBUS.
        did_block = tid in self._blocking or process.blocks(tid, signal.SIGBUS)
        if did_block and not process.blocks(tid, signal.SIGSEGV):
            action, mask = await self._buffer(tid), 1 << signal.SIGSEGV - 1
            process.write(action, self._fault_handler + mask.to_bytes(_SIGSET_SIZE, "little"))
            await syscall(tid, Syscall.RT_SIGACTION, signal.SIGSEGV, action, 0, _SIGSET_SIZE)
            await syscall(
                tid, Syscall.RT_SIGPROCMASK, signal.SIG_BLOCK, action + _SIGACTION_SIZE, 0, _SIGSET_SIZE
            )
