"""Offers each Python child process to the editor as a session of its own."""

import contextlib

import anyio

from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Channel, Json
from dap_proxy.session import relatives
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.keys import ATTACH, KEYS
from dap_proxy.waiting import Signal

# How long a child waits for the session that the editor has agreed to start.
_CLAIM_SECONDS = 20
_NOT_INHERITED = ("processId", "connect", "listen", "host", "port", "coreDumpPath")


class Children:
    def __init__(self, editor: Editor, config: Config, addresses: str) -> None:
        self._editor = editor
        self._config = config
        self._addresses = addresses
        self._sessions: dict[int, str | None] = {}
        self._claimed = Signal()

    def claim(self, pid: int, address: str) -> None:
        """The child's own session, perhaps in another process, has named its listener."""
        if pid in self._sessions:
            self._sessions[pid] = address
            self._claimed.notify()

    def _configuration(self, pid: int, role: str) -> Json | None:
        """What starts a child's session, unless it is to have none."""
        config = self._config
        if role in ("", "resource tracker") or not self._editor.traits.get("supportsStartDebuggingRequest"):
            return None
        if not relatives.is_chosen(pid, config["ranks"]):
            return None
        inherited = {
            name: value
            for name, value in config.given.items()
            if name in KEYS and ATTACH in KEYS[name].requests and name not in _NOT_INHERITED
        }
        return {
            **inherited,
            "type": config.given.get("type", "python-cpp"),
            "request": ATTACH,
            "name": f"{relatives.title(pid, role)} [{pid}]",
            "processId": pid,
            "workspaceFolder": config.source_roots[-1],
        }

    async def offer_existing(self, pid: int, role: str) -> None:
        """A child that was there before the attach gets an ordinary attach of its own."""
        if configuration := self._configuration(pid, role):
            with contextlib.suppress(UserError):
                await self._editor.ask("startDebugging", {"request": ATTACH, "configuration": configuration})

    async def offer(self, child: Channel, pid: int, role: str) -> None:
        """The child runs undebugged once its connection closes with no answer."""
        if not (configuration := self._configuration(pid, role)):
            return
        configuration[PARENT] = self._addresses
        self._sessions[pid] = None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.cancel_scope.deadline = anyio.current_time() + _CLAIM_SECONDS

                async def ask() -> None:
                    try:
                        await self._editor.ask(
                            "startDebugging", {"request": ATTACH, "configuration": configuration}
                        )
                    except UserError:
                        tasks.cancel_scope.cancel()

                tasks.start_soon(ask)
                await self._claimed.until(lambda: self._sessions[pid])
                child.send({"redirect": self._sessions[pid]})
                tasks.cancel_scope.cancel()
        finally:
            del self._sessions[pid]
            self._claimed.notify()

    async def settled(self) -> None:
        """A daemon's parent ends at once, and the child still has to find its own session."""
        await self._claimed.until(lambda: not self._sessions)
