"""The editor, as the layers below the session see it."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from dap_proxy.process.libraries import Library
from dap_proxy.symbols.sources import Location


class Observer(Protocol):
    def say(self, text: str, location: Location | None = None) -> None: ...

    def printed(self, text: str, stream: str) -> None:
        """What a line in the debug console has written to "stdout" or "stderr"."""

    async def log(self, text: str, location: Location | None = None) -> None: ...

    def progress(self, title: str) -> AbstractAsyncContextManager[None]: ...

    def values_changed(self) -> None:
        """Those that the editor has been given at this stop are no longer valid."""

    def libraries_changed(self, library: Library, reason: str) -> None: ...
