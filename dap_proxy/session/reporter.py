"""Tells the editor what becomes of one run, in order with the program's own output."""

import asyncio
import signal
from contextlib import AbstractAsyncContextManager

from dap_proxy import lazy
from dap_proxy.native.signals import STOP_SIGNALS
from dap_proxy.process.libraries import Library
from dap_proxy.session.editor import Editor
from dap_proxy.session.modules import describe_module
from dap_proxy.session.program import Program
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind


class Reporter:
    def __init__(self, editor: Editor, program: Program) -> None:
        self._editor = editor
        self._program = program

    def say(self, text: str, location: Location | None = None) -> None:
        self._program.drain()
        self._editor.say(text, location)

    def printed(self, text: str, stream: str) -> None:
        self._program.drain()
        self._editor.say(text, category=stream)

    async def log(self, text: str, location: Location | None = None) -> None:
        """A logpoint in a hot loop waits for the editor, as the program's own output does."""
        self.say(text, location)
        await self._editor.channel.stream.drained()

    def progress(self, title: str) -> AbstractAsyncContextManager[None]:
        # The debugger is about to be busy on another core.
        asyncio.get_running_loop().call_soon(lazy.import_all)
        return self._editor.progress(title)

    def values_changed(self) -> None:
        if self._editor.traits.get("supportsInvalidatedEvent"):
            self._editor.event("invalidated", {"areas": ["variables"]})

    def libraries_changed(self, library: Library, reason: str) -> None:
        # Some editors redraw for each, and the interpreter alone has dozens. `modules` lists them all.
        if kind_of(library) is Kind.THIRD_PARTY:
            module = describe_module(library, is_loaded=reason == "changed")
            self._editor.event("module", {"reason": reason, "module": module})

    def killed(self, number: int) -> None:
        # A crash has been shown as a stop.
        if number not in STOP_SIGNALS:
            name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
            self.say(f"The program was ended by {name}.\n")
