"""The debugger's breakpoints: one per address, shared by all who want to hear of a thread passing there."""

from collections.abc import Awaitable, Callable

from attrs import frozen

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Debugger
from dap_proxy.target.events import Arrival, Stop


@frozen(eq=False)
class Hook:
    address: int
    on_hit: Callable[[int], Awaitable[Stop | Arrival | None]]
    # The debugger applies these only while the hook has the address to itself.
    condition: str = ""
    tid: int = 0
    # It is the proxy's own housekeeping, and goes on during evaluations too.
    is_routine: bool = False


class Sites:
    def __init__(self, native: Debugger) -> None:
        self._native = native
        self._hooks: dict[int, list[Hook]] = {}
        self._inserted: dict[int, tuple[int, tuple[str, int]]] = {}
        # Threads whose hit, which waits for its turn, may be from before the address got its condition.
        self._older_hits: set[tuple[int, int]] = set()
        # Threads and addresses whose next hit is one that has been dealt with already.
        self.excused: set[tuple[int, int]] = set()
        # The trap gets out of the way here, or the debugger would take its int3 for the program's code.
        self.before_insert: Callable[[int], Awaitable[None]] | None = None

    def at(self, address: int) -> list[Hook]:
        return list(self._hooks.get(address, ()))

    def addresses(self) -> set[int]:
        return set(self._hooks)

    def is_filtered(self, hook: Hook, tid: int) -> bool:
        """Whether the debugger has tested the hook's condition for this thread's hit."""
        is_older = (hook.address, tid) in self._older_hits
        self._older_hits.discard((hook.address, tid))
        is_alone = self._hooks.get(hook.address) == [hook]
        return not is_older and is_alone and self._inserted[hook.address][1][0] == hook.condition

    async def add(self, hook: Hook) -> None:
        """Raises UserError if the debugger rejects the condition."""
        if self.before_insert:
            await self.before_insert(hook.address)
        await self._set(hook.address, [*self.at(hook.address), hook])

    async def remove(self, hook: Hook) -> None:
        rest = [other for other in self.at(hook.address) if other is not hook]
        try:
            await self._set(hook.address, rest)
        except UserError:
            if not rest:
                raise
            # The debugger has not seen the last hook's condition before. It goes on stopping for every pass.
            self._hooks[hook.address] = rest

    async def _set(self, address: int, hooks: list[Hook]) -> None:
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
            self._older_hits.update((address, halt.tid) for halt in self._native.halts)
