"""Catches one thread arriving at any of very many addresses, for the length of one step."""

import contextlib
import functools
import signal
from collections.abc import AsyncIterator, Callable, Iterable

from dap_proxy.arch import cpu
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.symbols.code import MOST_TRAPPED_LINE_BYTES, Code
from dap_proxy.target import forks
from dap_proxy.target.events import Arrival
from dap_proxy.target.page_guards import PageGuards, Window
from dap_proxy.target.sites import Hook, Sites
from dap_proxy.target.threads import Threads
from dap_proxy.target.trap_bytes import TrapBytes

# A library without lines gets page guards above this size, instead of a trap at each function.
_MOST_CODE_BYTES = 256 << 10
# Where the kernel forbids page guards, a library that is so many times larger still gets traps throughout.
_UNGUARDED_FACTOR = 32


class Traps:
    """Lives as long as the target, since a thread may report a trap after the step that set it."""

    def __init__(
        self,
        native: Debugger,
        threads: Threads,
        sites: Sites,
        through: forks.Forks,
        process: LiveProcess,
        code: Code,
        guards: PageGuards,
    ) -> None:
        self._native = native
        self._threads = threads
        self._sites = sites
        self._forks = through
        self._process = process
        self._code = code
        self._guards = guards
        self._bytes = TrapBytes(process, native.journal)
        # The traps that have been handed to the debugger.
        self._hooks: dict[int, Hook] = {}
        # The names of `forks.GENERAL_FUNCTIONS`, by address.
        self._may_fork: dict[int, str] = {}
        # The thread to catch.
        self.tid = 0
        # Called whenever the program starts a process. Gives who is to follow a forked child, if anyone.
        self.adopter: Callable[[], Callable[[forks.Birth], None] | None] = lambda: None

    async def libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        for library in gone:
            self._guards.forget(library)
            self._bytes.forget(library.span)
            self._hooks = {at: hook for at, hook in self._hooks.items() if at not in library.span}
        for libc in filter(forks.is_c_library, new):
            self._may_fork = {at: name for name in forks.GENERAL_FUNCTIONS if (at := libc.exported(name))}
            for address, goes_on in forks.entry_points(libc).items():
                on_hit = functools.partial(self._let_fork, goes_on=goes_on)
                await self._sites.add(Hook(address, on_hit, is_routine=True))

    # Setting and removing

    @property
    def are_set(self) -> bool:
        return bool(self._bytes.addresses or self._hooks or self._guards.libraries)

    async def insert(self, addresses: Iterable[int]) -> None:
        if wanted := set(addresses):
            await self._insert(wanted)

    async def _insert(self, addresses: set[int]) -> None:
        wanted = addresses.union(self._may_fork).difference(self._bytes.addresses, self._hooks)
        await self._sites.add_traps(self._bytes, wanted, self._hook_at)

    def _hook_at(self, address: int, condition: str = "") -> Hook:
        on_hit = functools.partial(self._reached, address)
        if name := self._may_fork.get(address):
            self._hooks[address] = Hook(address, on_hit, forks.GENERAL_FUNCTIONS[name][0])
        else:
            self._hooks[address] = Hook(address, on_hit, condition, self.tid)
        return self._hooks[address]

    async def remove(self, addresses: Iterable[int]) -> None:
        addresses = list(addresses)
        self._bytes.remove(addresses, self._sites.addresses())
        for address in addresses:
            if hook := self._hooks.pop(address, None):
                await self._sites.remove(hook)

    async def keep(self, address: int, lowest_sp: int = 0) -> None:
        """Hands an address to the debugger, which lets a thread pass it without the address being lost."""
        condition = f"${cpu.SP} >= {lowest_sp:#x}" if lowest_sp else ""
        if address not in self._hooks or self._hooks[address].condition != condition:
            await self.remove([address])
            await self._sites.add(self._hook_at(address, condition))

    async def watch(self, library: Library) -> None:
        """Catches the thread at any place in a library where a step may land."""
        by_lines = self._code.has_user_code(library)
        size = library.lines.size if by_lines else sum(map(len, library.code))
        most = MOST_TRAPPED_LINE_BYTES if by_lines else _MOST_CODE_BYTES
        if size > most and await self._guards.are_allowed(self._borrowable):
            await self._fill(await self._guards.guard(library, self._borrowable))
        elif size <= most * _UNGUARDED_FACTOR:
            await self.insert(at for span in library.code for at in self._code.entries(library, span))
        else:
            raise UserError(
                f"{library.name} is too large to step into while the program may not make memory executable, "
                "as under PR_SET_MDWE. Set a breakpoint there instead."
            )

    async def _fill(self, windows: list[Window]) -> None:
        await self._insert(
            {at for each in windows for span in each.spans for at in self._code.entries(each.library, span)}
        )

    @property
    def _borrowable(self) -> int:
        return self.tid if self._process.has_thread(self.tid) else self._process.threads()[0]

    async def _undo(self) -> None:
        await self._guards.remove_all(self._borrowable if self._guards.libraries else 0)
        await self.remove([*self._bytes.addresses, *self._hooks])

    async def remove_all(self) -> None:
        """Leaves no thread with a signal of the traps' making, so that the debugger may detach."""
        if self._bytes.addresses and self._process.threads() != [self.tid]:
            await self._threads.halt()
        await self._undo()
        for event in self._threads.pending:
            if event.cause is StopCause.SIGNAL and await self.caused(event):
                self._threads.dismiss(event)
        self._native.journal.forget_traps()

    @contextlib.asynccontextmanager
    async def suspended(self) -> AsyncIterator[None]:
        """For while one thread runs alone, on business that is not the step's."""
        inserted, guarded = [*self._bytes.addresses, *self._hooks], self._guards.libraries
        await self._undo()
        try:
            yield
        finally:
            if not self._native.is_over:
                await self.insert(inserted)
                for library in guarded:
                    await self.watch(library)

    # Stop events

    async def caused(self, event: StopEvent) -> bool:
        """Whether a signal is the traps' doing. If so, the thread is fit to go on without it."""
        tid, pc = event.tid, (await self._native.registers(event.tid))[cpu.PC]
        trap = pc - cpu.TRAP_ADVANCE
        if event.detail == signal.SIGTRAP and self._bytes.was_inserted(trap):
            is_removed = not self._process.has_trap(trap)
            if is_removed or self._sites.at(trap) or trap in self._bytes.addresses:
                await self._native.set_registers(tid, {cpu.PC: trap})
                return True
        opened = await self._guards.take_fault(tid, pc) if event.detail == signal.SIGSEGV else None
        if opened:
            await self._fill(opened)
        return opened is not None

    async def on_signal(self, event: StopEvent) -> Arrival | None:
        """Follows up on a signal that the traps have `caused`."""
        pc = (await self._native.registers(event.tid))[cpu.PC]
        if event.detail != signal.SIGTRAP or not (pc in self._bytes.addresses or pc in self._hooks):
            return None
        return await self._reached(pc, event.tid)

    async def _reached(self, address: int, tid: int) -> Arrival | None:
        name = self._may_fork.get(address)
        if name and forks.GENERAL_FUNCTIONS[name][1](await self._native.registers(tid)):
            await self._let_fork(tid)
        elif tid == self.tid and not name:
            return Arrival(address)
        elif address in self._bytes.addresses:
            await self.keep(address)
        return None

    async def _let_fork(self, tid: int, goes_on: bool = False) -> None:
        await self._sites.disengage()
        adopt = self.adopter()
        adopt = adopt if goes_on else None
        if adopt or self._bytes.addresses or self._guards.libraries or self._process.threads() != [tid]:
            await self._threads.halt()
            async with self.suspended():
                await self._forks.run_through(tid, adopt)
