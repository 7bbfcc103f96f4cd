"""Catches one thread arriving at any of very many addresses, for the length of one step.

The addresses get an int3 written straight into memory, thousands in a millisecond. A library with too many
of them loses its execute permission instead, and gets them a window at a time, as threads fault on it.
"""

import bisect
import contextlib
import itertools
import mmap
import signal
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence

from dap_proxy.arch.assembler import Call
from dap_proxy.binary.elf import PAGE
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import MOST_TRAPPED_LINE_BYTES
from dap_proxy.target import calls
from dap_proxy.target.events import Arrival
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

_INT3 = 0xCC
_WINDOW = 8 * PAGE
_LONGEST_INSTRUCTION = 15
# A library without lines is guarded above this size, instead of inserted whole.
_MOST_CODE_BYTES = 256 << 10
_EXECUTABLE = mmap.PROT_READ | mmap.PROT_EXEC
_SIGACTION_SIZE, _SIGSET_SIZE = 32, 8
_FORK_SECONDS = 5
_MOST_RECENT_WINDOWS = 96
_MOST_SINGLE_CALLS = 3


def _within(spans: Iterable[range], window: int) -> list[range]:
    return [it for span in spans if (it := range(max(window, span.start), min(window + _WINDOW, span.stop)))]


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


class Traps:
    """Lives as long as the target, since a thread may report a fault after the step that caused it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        target.without_trap = self._suspended
        self._tid = 0
        self._helper = 0
        self._inserted: dict[int, int] = {}
        self._hooks: dict[int, Hook] = {}
        # For each guarded library, the windows that are executable again.
        self._guarded: dict[Library, set[int]] = {}
        # Windows that steps have opened. The next tends to pass the same glue, and starts with them open.
        self._recent: deque[tuple[Library, int]] = deque(maxlen=_MOST_RECENT_WINDOWS)
        self._fault_handler = b""
        self._blocking: set[int] = set()
        self._ever_inserted: set[int] = set()
        self._faulted: set[int] = set()

    @property
    def _fork(self) -> int | None:
        return self._target.libraries.exported("_Fork") or self._target.libraries.exported("fork")

    def arm(self, tid: int, helper: int) -> None:
        """`helper` is a thread that can make system calls without disturbing the program's own, or 0."""
        self._tid, self._helper = tid, helper or tid
        self._target.sites.before_insert = self._make_way

    # Addresses

    async def insert(self, addresses: Iterable[int]) -> None:
        wanted = set(addresses)
        if wanted and self._fork:
            wanted.add(self._fork)
        wanted -= self._inserted.keys() | self._hooks.keys()
        taken = wanted & self._target.sites.addresses()
        self._rewrite(dict.fromkeys(wanted - taken, _INT3))
        for address in taken:
            await self.keep(address)

    def _rewrite(self, new: dict[int, int]) -> None:
        if not new:
            return
        process, sites = self._target.live, sorted(self._target.sites.addresses())
        # No block spans a breakpoint, which the debugger may be taking out or putting back just now.
        for _, group in itertools.groupby(sorted(new), lambda at: (at // _WINDOW, bisect.bisect(sites, at))):
            addresses = list(group)
            start = addresses[0]
            block = bytearray(process.read_some(start, addresses[-1] + 1 - start))
            if new[start] == _INT3 and len(block) > addresses[-1] - start:
                self._target.native.journal.note_traps((at, block[at - start]) for at in addresses)
            for address in addresses if len(block) > addresses[-1] - start else ():
                if new[address] != _INT3:
                    del self._inserted[address]
                elif block[address - start] != _INT3:
                    self._inserted[address] = block[address - start]
                    self._ever_inserted.add(address)
                block[address - start] = new[address]
            process.write(start, bytes(block))

    async def remove(self, addresses: Iterable[int]) -> None:
        addresses = list(addresses)
        self._rewrite(
            {address: self._inserted[address] for address in addresses if address in self._inserted}
        )
        for address in addresses:
            if hook := self._hooks.pop(address, None):
                await self._target.sites.remove(hook)

    async def keep(self, address: int, lowest_sp: int = 0) -> None:
        """Hands an address to the debugger, which lets a thread pass it without the address being lost."""
        condition = f"$rsp >= {lowest_sp:#x}" if lowest_sp else ""
        if address in self._hooks and self._hooks[address].condition == condition:
            return
        await self.remove([address])

        async def on_hit(tid: int) -> Arrival | None:
            return await self._reached(tid, address)

        self._hooks[address] = hook = Hook(
            address, on_hit, condition, 0 if address == self._fork else self._tid
        )
        await self._target.sites.add(hook)

    async def _make_way(self, address: int) -> None:
        if address in self._inserted:
            await self.keep(address)

    # Libraries

    async def watch(self, library: Library) -> None:
        """Catches the thread at any place in a library where a step may land."""
        code = self._target.code
        by_lines = code.has_user_code(library)
        size = library.lines.size if by_lines else sum(map(len, library.code))
        if size <= (MOST_TRAPPED_LINE_BYTES if by_lines else _MOST_CODE_BYTES):
            await self.insert(address for span in library.code for address in code.entries(library, span))
            return
        await self._target.native.halt()
        await self.insert(filter(None, [self._fork]))
        if not self._guarded:
            await self._note_signal_state()
        recent = {window for owner, window in self._recent if owner is library}
        self._guarded[library] = recent | _stub_windows(library)
        await self.insert(at for window in recent for at in self._entries(library, window))
        await self._protect(_without(library.code, self._guarded[library]), mmap.PROT_READ)

    def _entries(self, library: Library, window: int) -> list[int]:
        return [
            at for span in _within(library.code, window) for at in self._target.code.entries(library, span)
        ]

    def drop(self, library: Library) -> None:
        """It has been unloaded."""
        self._guarded.pop(library, None)
        self._inserted = {
            address: byte for address, byte in self._inserted.items() if address not in library.span
        }

    async def _halted(self, tid: int = 0) -> int:
        threads = self._target.process.threads()
        tid = tid or (self._helper if self._helper in threads else threads[0])
        await self._target.native.halt([tid])
        return tid

    async def _syscall(self, number: int, *arguments: int, tid: int = 0) -> None:
        await self._target.calls.syscall(await self._halted(tid), number, *arguments)

    async def _protect(self, spans: Sequence[range], protection: int) -> None:
        if len(spans) > _MOST_SINGLE_CALLS:
            function = self._target.calls.function("mprotect")
            batch = [Call(function, [span.start, len(span), protection]) for span in spans]
            await self._target.call(await self._halted(), batch)
            return
        for span in spans:
            await self._syscall(calls.SYS_MPROTECT, span.start, len(span), protection)

    async def _buffer(self, tid: int) -> int:
        return (
            (await self._target.native.registers(tid))["rsp"]
            - calls.RED_ZONE
            - _SIGACTION_SIZE
            - _SIGSET_SIZE
        )

    async def _note_signal_state(self) -> None:
        process, buffer = self._target.live, await self._buffer(self._tid)
        await self._syscall(calls.SYS_RT_SIGACTION, signal.SIGSEGV, 0, buffer, _SIGSET_SIZE)
        self._fault_handler = process.read(buffer, _SIGACTION_SIZE)
        self._blocking = {tid for tid in process.threads() if process.blocks(tid, signal.SIGSEGV)}

    async def _restore_signal_state(self, tid: int) -> None:
        """When a thread that blocks SIGSEGV faults, the kernel unblocks it and resets the handler."""
        process = self._target.live
        # A thread that has started since is taken to block SIGSEGV if it blocks SIGBUS.
        if (tid in self._blocking or process.blocks(tid, signal.SIGBUS)) and not process.blocks(
            tid, signal.SIGSEGV
        ):
            buffer, mask = await self._buffer(tid), 1 << signal.SIGSEGV - 1
            process.write(buffer, self._fault_handler + mask.to_bytes(_SIGSET_SIZE, "little"))
            await self._syscall(calls.SYS_RT_SIGACTION, signal.SIGSEGV, buffer, 0, _SIGSET_SIZE, tid=tid)
            await self._syscall(
                calls.SYS_RT_SIGPROCMASK, signal.SIG_BLOCK, buffer + _SIGACTION_SIZE, 0, _SIGSET_SIZE, tid=tid
            )

    def _closed_windows(self, pc: int) -> list[tuple[Library, int]]:
        """Those that the instruction at this address may lie in."""
        library = self._target.libraries.at(pc)
        if library is None or library not in self._guarded or not any(pc in span for span in library.code):
            return []
        windows = {pc & -_WINDOW, pc + _LONGEST_INSTRUCTION & -_WINDOW}
        return [(library, window) for window in windows - self._guarded[library]]

    async def _note_faults(self) -> None:
        """Must precede any reopening, after which the guard's faults cannot be told from real ones."""
        native = self._target.native
        await native.halt()
        for halt in list(native.halts):
            is_fault = halt.cause is StopCause.SIGNAL and halt.detail == signal.SIGSEGV
            if is_fault and self._closed_windows((await native.registers(halt.tid))["rip"]):
                self._faulted.add(halt.tid)

    async def _open(self, library: Library, window: int) -> None:
        await self._note_faults()
        self._guarded[library].add(window)
        self._recent.append((library, window))
        await self.insert(self._entries(library, window))
        await self._protect(_within(library.code, window), _EXECUTABLE)

    # Halts

    async def caused(self, halt: StopEvent) -> bool:
        """Whether a signal is the trap's doing. If so, the thread is fit to go on without it."""
        target, tid = self._target, halt.tid
        pc = (await target.native.registers(tid))["rip"]
        if halt.detail == signal.SIGTRAP and pc - 1 in self._ever_inserted:
            is_lifted = target.process.read_some(pc - 1, 1) != bytes([_INT3]) or target.sites.at(pc - 1)
            if is_lifted or pc - 1 in self._inserted:
                await target.native.set_registers(tid, {"rip": pc - 1})
                return True
        closed = self._closed_windows(pc)
        if halt.detail != signal.SIGSEGV or not (closed or tid in self._faulted):
            return False
        self._faulted.discard(tid)
        for library, window in closed:
            await self._open(library, window)
        await self._restore_signal_state(tid)
        return True

    async def on_hit(self, halt: StopEvent) -> Arrival | None:
        """Follows up on a signal that the trap has `caused`."""
        pc = (await self._target.native.registers(halt.tid))["rip"]
        if halt.detail != signal.SIGTRAP or not (pc in self._inserted or pc in self._hooks):
            return None
        return await self._reached(halt.tid, pc)

    async def _reached(self, tid: int, address: int) -> Arrival | None:
        if address == self._fork:
            await self._let_fork(tid)
        elif tid == self._tid:
            return Arrival(address)
        elif address in self._inserted:
            await self.keep(address)
        return None

    @contextlib.asynccontextmanager
    async def _suspended(self) -> AsyncIterator[None]:
        """For while one thread runs alone, on business that is not the step's."""
        inserted, guarded = [*self._inserted, *self._hooks], list(self._guarded)
        if inserted:
            await self._undo()
        try:
            yield
        finally:
            if not self._target.native.is_over:
                await self.insert(inserted)
                for library in guarded:
                    await self.watch(library)

    async def _let_fork(self, tid: int) -> None:
        """The child would inherit the trap, with no debugger to catch it."""
        target, native = self._target, self._target.native
        returned: list[int] = []

        async def on_return(tid: int) -> None:
            returned.append(tid)

        await native.halt()
        async with self._suspended():
            back = target.process.integer((await native.registers(tid))["rsp"])
            hook = Hook(back, on_return, tid=tid, is_routine=True)
            await target.sites.add(hook)
            native.release(tid)
            if halt := await target.attend(tid, [tid], lambda: returned, _FORK_SECONDS):
                native.halts.append(halt)
            await target.sites.remove(hook)

    async def _undo(self) -> None:
        if self._guarded:
            await self._note_faults()
        self._rewrite(dict(self._inserted))
        self._inserted.clear()
        await self.remove(list(self._hooks))
        while self._guarded:
            await self._protect(self._guarded.popitem()[0].code, _EXECUTABLE)

    async def remove_all(self) -> None:
        """Leaves no thread with a signal of the trap's making, so that the debugger may detach."""
        native = self._target.native
        self._target.sites.before_insert = None
        if self._inserted and set(self._target.process.threads()) - {self._tid, self._helper}:
            await native.halt()
        await self._undo()
        for halt in list(native.halts):
            if halt.cause is StopCause.SIGNAL and await self.caused(halt):
                native.halts.remove(halt)
                native.release(halt.tid)
        native.journal.forget_traps()
