"""The filter that stops where Rust code panics, before the stack unwinds."""

import codecs
import contextlib

from dap_proxy.arch import cpu
from dap_proxy.binary.unwind import Registers
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.process.libraries import Library
from dap_proxy.process.memory import Memory, Unreadable
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

# Rust's standard library has a function of this name for debuggers to break on. It runs after the panic
# hook has printed the message.
FILTER = "rust_panic"
_MOST_PAYLOAD_BYTES, _MOST_MESSAGE_BYTES = 32, 4096
_NEAR_FRAMES = range(1 << 16)


def _message(memory: Memory, registers: Registers) -> str | None:
    """That function takes a trait object, which holds a `&str`, or a `String` and a pointer into the stack.

    The order of their fields is the compiler's choice. The length is the smallest, as no capacity is less.
    """
    payload, vtable = (registers[name] for name in cpu.ARGUMENTS[:2])
    with contextlib.suppress(Unreadable):
        size = memory.integer(vtable + 8)
        words = [
            memory.integer(payload + at) for at in range(0, size if size <= _MOST_PAYLOAD_BYTES else 0, 8)
        ]
        for word in (it for it in words if it - registers[cpu.SP] not in _NEAR_FRAMES):
            length = min(*words, _MOST_MESSAGE_BYTES)
            if word > min(words) and (text := memory.read_some(word, length)):
                with contextlib.suppress(UnicodeDecodeError):
                    return codecs.getincrementaldecoder("utf-8")().decode(text)
    return None


def _is_rusts(library: Library) -> bool:
    """The signature survives stripping, but an older rustc such as Debian 12's leaves none."""
    return library.elf.mentions(".comment", b"rustc") or library.symbols.has_word(FILTER)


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
        if kind_of(library) is Kind.INTERPRETER or not _is_rusts(library):
            return []
        starts = library.symbols.functions_named(FILTER)
        if not starts and library.symbols.stripped:
            self._target.observer.say(f"Panics in {library.path} do not stop, since it was stripped.\n")
        return [start + library.bias for start in starts]

    async def _stop(self, tid: int) -> Stop:
        message = _message(self._target.process, await self._target.native.registers(tid))
        description = message or "Rust code has panicked with a value that is no text."
        info = {"exceptionId": "panic", "description": description, "breakMode": "always"}
        return Stop(StopReason.EXCEPTION, tid, exception=info)
