"""Who calls at a session's door: its program, the script that holds it, its children, and their sessions."""

import importlib.util
import os
from collections.abc import Awaitable, Callable

import anyio

from dap_proxy.agent_client.connection import Connection
from dap_proxy.agent_client.listener import Listener
from dap_proxy.session.children import Children
from dap_proxy.session.config import Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.launching import HOLD, Launch
from dap_proxy.session.program import Program
from dap_proxy.waiting import Signal


class Handshake:
    def __init__(
        self,
        editor: Editor,
        config: Config,
        program: Program,
        changed: Signal,
        on_agent: Callable[[Connection], None],
        on_failure: Callable[[str], None],
        log: Callable[[str], Awaitable[None]],
    ) -> None:
        self.listener = Listener()
        self.launch: Launch | None = None
        # The process to debug, once it is known, with its agent and the script that waits to become it.
        self.pid = 0
        self.agent: Connection | None = None
        self.holder: Connection | None = None
        self._config = config
        self._program = program
        self._changed = changed
        self._on_agent = on_agent
        self._on_failure = on_failure
        self._log = log
        self.children = Children(editor, config, self.listener.address)

    async def serve(self) -> None:
        await self.listener.serve(self._welcome)

    async def _welcome(self, link: Connection) -> None:
        hello = link.hello
        if "claims" in hello:
            self.children.claim(hello["claims"], hello["address"])
        elif hello.get("lost"):
            if self.agent and link.pid == self.pid:
                self.agent.close()
                await self._log("The program has closed the debugger's socket. Python debugging has ended.\n")
        elif hello.get("holds") and ("role" not in hello or link.pid == self.pid):
            await self._hold(link)
        elif "unsupported" in hello:
            if link.pid in (self.pid, self._program.pid):
                self._on_failure(
                    f"{hello['executable']} is {hello['unsupported']}, but CPython 3.10 to 3.15 with the GIL "
                    'is needed. Set "python" to one.'
                )
                await anyio.sleep_forever()
        elif self._is_ours(link):
            await self._adopt(link)
        elif not self.pid or self._helps_wrapper(link):
            link.channel.send({"passOn": self.listener.address})
        elif self._config["subProcess"]:
            await self.children.offer(link)

    def _runs_target(self, link: Connection) -> bool:
        target = self.launch.target if self.launch else []
        return bool(target) and link.hello.get("argv", [])[-len(target) :] == target

    def _is_ours(self, link: Connection) -> bool:
        if self.pid:
            return link.pid == self.pid
        # A shim may run the interpreter as its child.
        return link.pid == self._program.pid or self._runs_target(link)

    def _helps_wrapper(self, link: Connection) -> bool:
        """Whether this is a Python that a wrapper script runs on its way to the real one, as conda does."""
        is_wrapped = self.launch and not self.agent and not self._config["executable"]
        return bool(is_wrapped) and not self._runs_target(link)

    async def _hold(self, link: Connection) -> None:
        if self.launch:
            self._program.pid = link.pid
        if not self.launch or self.launch.from_first_instruction:
            self.pid, self.holder = link.pid, link
        else:
            link.post("go")
        self._changed.notify()
        await link.listen(self._changed, self._log)

    async def _adopt(self, link: Connection) -> None:
        config, spec = self._config, importlib.util.find_spec("debugpy")
        assert spec and spec.origin
        options = {name: config[name] for name in ("justMyCode", "subProcess", "showReturnValue")}
        options |= {"rules": config["rules"] or [], "debugpy": os.path.dirname(spec.origin), "hold": HOLD}
        link.channel.send({"options": options})
        self.pid, self.agent = link.pid, link
        self._on_agent(link)
        await link.listen(self._changed, self._log)
