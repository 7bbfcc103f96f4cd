"""Breakpoint sites: the addresses at which threads are caught, each shared by all who have a hook there."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable

from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.target.events import Arrival, Stop
from dap_proxy.target.filters import Filter, Filters
from dap_proxy.target.threads import Threads
from dap_proxy.target.trap_bytes import TrapBytes


@frozen(eq=False)
class Hook:
    """Someone's wish to hear of a thread that reaches an address."""

    address: int
    on_hit: Callable[[int], Awaitable[Stop | Arrival | None]]
    # The debugger applies these only while the hook has the address to itself.
    condition: str = ""
    tid: int = 0
    # It is the proxy's own housekeeping, and goes on during evaluations too.
    is_routine: bool = False
    # A forked child needs it too.
    is_inherited: bool = True


class Sites:
    """Each site is one breakpoint of the debugger's, or an engaged filter."""

    def __init__(self, native: Debugger, threads: Threads, has_fatal_trap: Callable[[int], bool]) -> None:
        self._native = native
        self._has_fatal_trap = has_fatal_trap
        self._threads = threads
        self.filters = Filters(native, threads)
        self._hooks: dict[int, list[Hook]] = {}
        self._inserted: dict[int, tuple[int, tuple[str, int]]] = {}
        # Threads whose hit, which waits for its turn, may be from before the address got its condition.
        self._older_hits: set[tuple[int, int]] = set()
        self._excused: set[tuple[int, int]] = set()
        self._traps: tuple[TrapBytes, Callable[[int], Hook]] | None = None

    def at(self, address: int) -> list[Hook]:
        return list(self._hooks.get(address, ()))

    def addresses(self) -> Collection[int]:
        return self._hooks.keys()

    def excuse(self, tid: int, address: int) -> None:
        """The thread's next hit there is one that has been dealt with already."""
        self._excused.add((tid, address))

    def hooks_for_hit(self, tid: int, address: int) -> list[Hook]:
        is_excused = (tid, address) in self._excused
        self._excused.discard((tid, address))
        return [] if is_excused else self.at(address)

    def is_filtered(self, hook: Hook, tid: int) -> bool:
        """Whether the debugger has tested the hook's condition for this thread's hit."""
        is_older = (hook.address, tid) in self._older_hits
        self._older_hits.discard((hook.address, tid))
        is_alone = self._hooks.get(hook.address) == [hook]
        return not is_older and is_alone and self._inserted[hook.address][1][0] == hook.condition

    async def add_traps(
        self, traps: TrapBytes, addresses: Iterable[int], hook_at: Callable[[int], Hook]
    ) -> None:
        """Writes trap instructions, which are much quicker to set than sites.

        The debugger would take one for the program's code. So where there is a site, now or later, the trap
        gives way to the hook that `hook_at` makes.
        """
        self._traps, wanted = (traps, hook_at), set(addresses)
        await self.disengage(self.filters.overlapping(wanted))
        traps.insert(wanted - self._hooks.keys(), self._hooks)
        for address in wanted & self._hooks.keys():
            await self.add(hook_at(address))

    async def add(self, hook: Hook) -> None:
        """Raises UserError if the debugger rejects the condition."""
        address = hook.address
        if self._has_fatal_trap(address):
            # A thread stops there anyway. The debugger would take that trap for its own, and skip it.
            return
        if self._traps and address in self._traps[0].addresses:
            traps, hook_at = self._traps
            traps.remove([address], self._hooks)
            await self._set(address, [hook_at(address)])
        await self._set(address, [*self.at(address), hook])

    async def check_condition(self, address: int, condition: str) -> None:
        """Raises UserError if the debugger rejects the condition of a hook that is alone at its site."""
        if len(self.at(address)) == 1:
            await self._native.remove(await self._native.insert(address, condition))

    async def remove(self, hook: Hook) -> None:
        if hook not in self.at(hook.address):
            return
        rest = [other for other in self.at(hook.address) if other is not hook]
        try:
            await self._set(hook.address, rest)
        except UserError:
            if not rest:
                raise
            # The debugger has not seen the last hook's condition before. It goes on stopping for every pass.
            self._hooks[hook.address] = rest

    async def forget(self, span: range) -> None:
        """For code that has been unmapped. Its sites go before another library can get the addresses."""
        self.filters.forget(span)
        for address in [address for address in self._hooks if address in span]:
            await self._set(address, [])

    @contextlib.asynccontextmanager
    async def withdrawn(self, addresses: Collection[int]) -> AsyncIterator[None]:
        """The sites keep their hooks, but are not in the program meanwhile."""
        await self.disengage()
        for address in addresses:
            await self._native.remove(self._inserted.pop(address)[0])
        try:
            yield
        finally:
            for address in () if self._native.is_over else addresses:
                await self._set(address, self.at(address))

    async def insert_again(self) -> None:
        """For a new debugger, once the last one's breakpoints and the filters' jumps are out of the code."""
        self._inserted.clear()
        await self.filters.insert_again()
        await self.disengage()
        for address, hooks in list(self._hooks.items()):
            try:
                await self._set(address, hooks)
            except UserError:
                # The condition has a name that this debugger has not read yet. The hook tests it.
                self._inserted[address] = await self._native.insert(address), ("", 0)

    async def engage(self, filter: Filter) -> None:
        """Puts a filter in the place of its site, unless something else needs those bytes for now."""
        site, traps = filter.span.start, self._traps[0].addresses if self._traps else ()
        is_alone = sum(len(self.at(at)) + (at in traps) for at in filter.span) == 1
        is_free = site in self._inserted and is_alone and not self.filters.overlapping(filter.span)
        if is_free and await self.filters.prepare(filter):
            await self._native.remove(self._inserted.pop(site)[0])
            await self.filters.engage(filter)

    async def disengage(self, filters: Iterable[Filter] | None = None) -> None:
        """These filters, or all, become ordinary sites again. If there are any, this halts the program."""
        for filter in list(self.filters.engaged.values() if filters is None else filters):
            await self.filters.disengage(filter)
            await self._set(filter.span.start, self.at(filter.span.start))

    async def _set(self, address: int, hooks: list[Hook]) -> None:
        await self.disengage(self.filters.overlapping([address]))
        old = self._inserted.get(address)
        wanted = (hooks[0].condition, hooks[0].tid) if len(hooks) == 1 else ("", 0)
        if not hooks:
            self._hooks.pop(address, None)
            self._inserted.pop(address, None)
        else:
            if old is None or old[1] != wanted:
                # The new one goes in first, so that no thread slips through.
                self._inserted[address] = await self._native.insert(address, *wanted), wanted
            self._hooks[address] = hooks
        if old and old != self._inserted.get(address):
            await self._native.remove(old[0])
        if wanted[0] and old != self._inserted.get(address):
            self._older_hits.update((address, event.tid) for event in self._threads.pending)
