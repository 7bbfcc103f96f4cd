"""Who connects to a session: its program, the launcher, the agent, children, and their sessions."""

from collections.abc import Awaitable, Callable

import anyio
from attrs import field, frozen

from dap_proxy.agent_client.listener import Listener
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.cpython.version import SUPPORTED
from dap_proxy.protocol.wire import Channel, Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.session.children import Children
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.launching import Launch
from dap_proxy.waiting import Signal


@frozen
class Greeting:
    """The program waits for its session: in `sitecustomize`, after a fork, or in the launcher."""

    tid: int
    is_launcher: bool
    go: anyio.Event = field(factory=anyio.Event)


class Handshake:
    def __init__(
        self,
        editor: Editor,
        config: Config,
        table: BreakpointTable,
        changed: Signal,
        on_agent: Callable[[Channel], Awaitable[None]],
        on_output: Callable[[str], Awaitable[None]],
        has_run_python: Callable[[], bool],
        on_failure: Callable[[str], None],
        on_button: Callable[[str], None],
        on_parents_stop: Callable[[], None],
    ) -> None:
        self.listener = Listener()
        # This session's address, then those of its ancestors, which serve a process once this one has ended.
        self.addresses = f"{self.listener.address} {config.given.get(PARENT, '')}".strip()
        self.launch: Launch | None = None
        # Gives the files that a terminal's launcher must open, by descriptor.
        self.intercept: Callable[[int], dict[int, str]] = lambda launcher: {}
        # The process that a launch has started, which may be a shim for the interpreter.
        self.started = 0
        self.greeting: Greeting | None = None
        self.awaits_child = PARENT in config.given
        self.children = Children(editor, config, self.addresses, table)
        self._config = config
        self._changed = changed
        self._on_agent = on_agent
        self._on_output = on_output
        self._on_failure = on_failure
        self._on_button = on_button
        self._on_parents_stop = on_parents_stop
        self._has_run_python = has_run_python

    @property
    def pid(self) -> int:
        """The process to debug, once it is known."""
        return self.listener.program

    async def serve(self) -> None:
        await self.listener.serve(self._welcome)

    async def _welcome(self, channel: Channel, pid: int, message: Json) -> None:
        """A process runs undebugged once its connection closes with no answer."""
        hello = Arguments(message)
        is_launcher, role = hello.get("launcher", bool, False), hello.get("role", str, "")
        runs_target = self._runs_target(hello.get("argv", list, []))
        if "claims" in message:
            await self.children.claim(channel, hello.need("claims", int), hello.need("address", str), pid)
        elif "output" in message:
            await self._on_output(hello.need("output", str))
        elif "stops" in message and pid != self.pid:
            await self.children.stops(channel, pid, hello.get("tid", int, pid), role)
        elif "button" in message:
            if self.launch:
                channel.send({"taken": True})
                self._on_button(hello.need("button", str))
        elif "unwind" in message:
            if PARENT in self._config.given:
                channel.send({"taken": True})
                self._on_parents_stop()
        elif message.get("event") == "agent":
            if pid == self.pid:
                await self._on_agent(channel)
        elif "unsupported" in message:
            if pid in (self.pid, self.started):
                name, path = hello.need("unsupported", str), hello.need("executable", str)
                self._on_failure(f'{path} is {name}, but {SUPPORTED} is needed. Set "python" to one.')
                await anyio.sleep_forever()
        elif is_launcher and not role and self.launch and not self.started:
            self.started = pid
            await self._greeted(pid, Greeting(pid, True), self.launch.from_first_instruction)
            channel.send({"go": True, **self.launch.terminal_orders, "files": self.intercept(pid)})
        elif pid == self.pid or (not self.pid and (pid == self.started or runs_target)):
            await self._greeted(pid, Greeting(hello.get("tid", int, pid), is_launcher), True)
            channel.send({"go": True})
        elif self.pid and self._config["subProcess"] and (runs_target or not self._is_in_wrapper):
            await self.children.greeted(channel, pid, hello.get("tid", int, pid), role, is_launcher)

    def _runs_target(self, argv: list[object]) -> bool:
        """A shim may run the interpreter as its child."""
        return bool(self.launch and argv[-len(self.launch.target) :] == self.launch.target)

    @property
    def _is_in_wrapper(self) -> bool:
        """A wrapper script may run other Pythons on its way to the real one, as conda does."""
        return bool(self.launch and not self._has_run_python() and not self._config["executable"])

    async def _greeted(self, pid: int, greeting: Greeting, is_wanted: bool) -> None:
        """Only the first greeting waits. By a later one, such as after an exec, the debugger is attached."""
        if is_wanted and self.greeting is None and (self.launch or self.awaits_child):
            self.listener.program, self.greeting = pid, greeting
            self._changed.notify()
            await greeting.go.wait()
        self._changed.notify()
