"""The filter that stops where Rust code panics, before the stack unwinds."""

from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

# Rust's standard library has a function of this name for debuggers to break on. It runs after the panic
# hook has printed the message.
FILTER = "rust_panic"
_INFO = {
    "exceptionId": "panic",
    "description": "Rust code has panicked. The message is in the program's output.",
    "breakMode": "always",
}


class Panics:
    def __init__(self, target: Target, table: BreakpointTable) -> None:
        self._target = target
        self._table = table
        self._hooks: dict[Library, list[Hook]] = {}
        if target.is_live:
            target.watchers.append(lambda new, gone: self.update())

    async def update(self) -> None:
        """Each extension has a copy of the standard library linked in."""
        target = self._target
        wanted = list(target.libraries) if FILTER in self._table.filters else []
        for library in self._hooks.keys() - wanted:
            for hook in self._hooks.pop(library):
                await target.sites.remove(hook)
        for library in (each for each in wanted if each not in self._hooks):
            self._hooks[library] = [Hook(address, self._stop) for address in self._functions(library)]
            for hook in self._hooks[library]:
                await target.sites.add(hook)

    def _functions(self, library: Library) -> list[int]:
        if kind_of(library) is Kind.INTERPRETER or not library.elf.mentions(".comment", b"rustc"):
            return []
        starts = library.symbols.functions_named(FILTER)
        if not starts and library.symbols.stripped:
            self._target.observer.say(f"Panics in {library.path} do not stop, since it was stripped.\n")
        return [start + library.bias for start in starts]

    async def _stop(self, tid: int) -> Stop:
        return Stop(StopReason.EXCEPTION, tid, exception=dict(_INFO))
