"""One run of a program under the debuggers, from the launch or attach to its end."""

import contextlib
import importlib.util
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import anyio
import anyio.abc

from dap_proxy.control import exceptions, unbound
from dap_proxy.control.events import Stop
from dap_proxy.control.image import Image
from dap_proxy.control.python_side import wanted_by
from dap_proxy.control.runner import Leaving, Replaced, Runner
from dap_proxy.errors import UserError
from dap_proxy.mixed.ledger import Ledger
from dap_proxy.mixed.sources import Location, Sources
from dap_proxy.native import choice
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.process.core import CoreFile
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.protocol.wire import log
from dap_proxy.python.agent_link import AgentLink
from dap_proxy.python.door import Door, knock
from dap_proxy.python.listening import ListeningDebugpy
from dap_proxy.session import program, ptrace
from dap_proxy.session.children import Children
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.keys import LAUNCH
from dap_proxy.session.launching import Launch
from dap_proxy.session.modules import describe_module
from dap_proxy.waiting import Signal

_START_SECONDS = 60
_END_SECONDS = 2


class Run:
    def __init__(
        self,
        editor: Editor,
        config: Config,
        ledger: Ledger,
        configured: anyio.Event,
        on_stop: Callable[[Stop], None],
    ) -> None:
        self.config = config
        self.runner: Runner | None = None
        # Set when the launch has succeeded or failed, and when everything is gone.
        self.started, self.ended = anyio.Event(), anyio.Event()
        self.has_started = False
        self.error: UserError | None = None
        self._editor = editor
        self._ledger = ledger
        self._configured = configured
        self._on_stop = on_stop
        self._changed = Signal()
        self._door = Door()
        self._children = Children(editor, config, self._door.address)
        self._sources = Sources(config.source_map, config.source_roots)
        self._program = program.Program(editor)
        self._launch: Launch | None = None
        self._native: Debugger | None = None
        self._listening: ListeningDebugpy | None = None
        self._first_stop: Stop | None = None
        self.pid = 0
        self._agent: AgentLink | None = None
        self._holder: AgentLink | None = None
        self._life = anyio.CancelScope()
        self._must_kill = config.request == LAUNCH
        self._is_quiet = False

    # As control's observer

    def say(self, text: str, location: Location | None = None) -> None:
        self._program.drain()
        self._editor.say(text, location)

    def progress(self, title: str) -> AbstractAsyncContextManager[None]:
        return self._editor.progress(title)

    def libraries_changed(self, library: Library, reason: str) -> None:
        if self.runner:
            self._editor.event(
                "module", {"reason": reason, "module": describe_module(library, self.runner.image.code)}
            )

    def _stopped(self, stop: Stop) -> None:
        self._program.drain()
        self._on_stop(stop)

    # From start to end

    async def serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._door.serve, self._welcome)
            try:
                with self._life:
                    await self._live(tasks)
            except UserError as error:
                self.error = self.error or error
            except Exception as error:
                log.exception("The run has failed")
                self.error = UserError(f"dap-proxy has failed: {error!r}. --log FILE records the details.")
            finally:
                with anyio.CancelScope(shield=True):
                    await self._finish()
                tasks.cancel_scope.cancel()

    async def _live(self, tasks: anyio.abc.TaskGroup) -> None:
        config = self.config
        if config["noDebug"] and config.request == LAUNCH:
            await self._configured.wait()
            await self._start_program(tasks)
            self._announce()
            await self._program.wait()
            self._must_kill = False
            return
        self._native = native = choice.choose(config["MIMode"], config["miDebuggerPath"], self._changed)
        if core := config.path("coreDumpPath"):
            await self._open_core(native, tasks, core)
        else:
            await self._attach(native, tasks)
        self._announce()
        await self._configured.wait()
        await self._drive(native, tasks)

    def _announce(self) -> None:
        name = (
            self._launch.target[1 if self._launch.target[0] == "-m" else 0] if self._launch else str(self.pid)
        )
        self._editor.event(
            "process",
            {
                "name": name,
                "systemProcessId": self.pid or self._program.pid,
                "startMethod": self.config.request,
            },
        )
        self.has_started = True
        self.started.set()

    async def _start_debugger(self, native: Debugger, tasks: anyio.abc.TaskGroup) -> None:
        await native.start(tasks)
        for command in self.config["setupCommands"] or ():
            try:
                await native.command(command["text"], None)
            except UserError as error:
                if not command.get("ignoreFailures"):
                    raise UserError(
                        f'The setup command {command["text"]!r} failed: {error} Correct it, or give it "ignoreFailures": true.'
                    ) from error

    async def _start_program(self, tasks: anyio.abc.TaskGroup) -> None:
        self._launch = launch = Launch.of(self.config, self._editor, self._door.address)
        if launch.in_terminal:
            await launch.run_in_terminal(self.config, self._editor)
            await self._until(lambda: self._program.pid, "The editor's terminal did not start the program.")
        else:
            await self._program.spawn(launch.command, launch.cwd, launch.environment, tasks)
        self._program.guard()
        tasks.start_soon(self._watch_early_exit)

    async def _watch_early_exit(self) -> None:
        code = await self._program.wait()
        if not self.started.is_set() and not self._life.cancel_called:
            self._program.drain()
            said = "".join(output.tail for output in self._program.outputs).strip()
            self._fail(
                f'The interpreter ended with status {code} before it ran Python. Check "python" and "pythonArgs". {said}'
            )

    def _fail(self, message: str) -> None:
        self.error = self.error or UserError(message)
        self._life.cancel()

    async def _until(self, condition: Callable[[], object], otherwise: str) -> None:
        with anyio.move_on_after(_START_SECONDS):
            await self._changed.until(condition)
        if not condition():
            raise UserError(otherwise)

    async def _find_process(self, tasks: anyio.abc.TaskGroup) -> None:
        config = self.config
        if address := config["connect"]:
            self._listening = ListeningDebugpy(
                address.get("host") or "127.0.0.1", config.number("connect.port", address["port"])
            )
            self.pid = await self._listening.find_pid(tasks)
        elif config["processId"] is not None:
            self.pid = config.number("processId", config["processId"])
        else:
            raise UserError('An attach needs one of "processId", "connect" and "coreDumpPath".')
        with contextlib.suppress(OSError):
            self._door.users.add(os.stat(f"/proc/{self.pid}").st_uid)
        if parent := config.given.get(PARENT):
            knock(str(parent), {"claims": self.pid, "address": self._door.address})

    async def _attach(self, native: Debugger, tasks: anyio.abc.TaskGroup) -> None:
        is_launch = self.config.request == LAUNCH
        await (self._start_program if is_launch else self._find_process)(tasks)
        await self._start_debugger(native, tasks)
        if is_launch or PARENT in self.config.given:
            await self._until(
                lambda: self._holder or (self._agent and self._agent.listener),
                "The program did not start its interpreter.",
            )
        if is_launch and native.process:
            self._program.guard(native.process.pid, self.pid)
        try:
            process = LiveProcess(self.pid)
            await native.attach(self.pid)
        except (OSError, UserError) as error:
            raise ptrace.refusal(self.pid, error) from error
        runner = await self._take_image(process, native)
        if (
            not self._agent
            and (interpreter := runner.image.interpreter)
            and interpreter.initialized()
            and not self._holder
        ):
            async with runner.turn():
                await runner.python.inject_now()

    async def _open_core(self, native: Debugger, tasks: anyio.abc.TaskGroup, path: str) -> None:
        core = CoreFile(path)
        self.pid, self._must_kill = core.pid, False
        await self._start_debugger(native, tasks)
        image = (await self._take_image(core, native)).image
        for missing in image.libraries.unreadable:
            self.say(f'{missing} is missing. Name a folder with a copy in "additionalSOLibSearchPath".\n')
        if image.libraries.program is None:
            raise UserError(
                'The core file\'s program is missing. Name its folder in "additionalSOLibSearchPath".'
            )
        await native.open_core(image.libraries.program.path, path, self.config.library_folders)
        self._first_stop = exceptions.in_core(core.threads()[0], core.signal)

    async def _take_image(self, process: Process, native: Debugger) -> Runner:
        config = self.config
        image = Image(
            process, native, self._changed, self._sources, self, config["justMyCode"], config.library_folders
        )
        self.runner = runner = Runner(image, self._ledger, self._door.address, self._stopped)
        if self._agent and not self._agent.closed:
            runner.python.adopt(self._agent)
        async with runner.turn():
            await runner.begin(is_held=bool(self._holder))
        return runner

    async def _drive(self, native: Debugger, tasks: anyio.abc.TaskGroup) -> None:
        stop_on_entry = self.config["stopOnEntry"]
        if self._holder:
            self._holder.post("go")
        if self._listening:
            tasks.start_soon(self._let_listening_go, self._listening)
        while self.runner:
            try:
                await self.runner.drive(stop_on_entry, self._first_stop)
            except Replaced:
                stop_on_entry = stop_on_entry and not self._agent
                self._holder = None
                if self._agent:
                    self._agent.close()
                await self._take_image(LiveProcess(self.pid), native)
            except Leaving:
                return
            except Ended:
                if native.exit_code is None:
                    raise
                self._must_kill = False
                return

    async def _let_listening_go(self, listening: ListeningDebugpy) -> None:
        await self._changed.until(
            lambda: self.runner and self.runner.python.agent and not self.runner.python.is_behind
        )
        listening.let_go()

    # Callers at the door

    def _is_ours(self, link: AgentLink) -> bool:
        if self.pid or not self._launch:
            return link.pid == self.pid
        target = self._launch.target
        # A wrapper may run the interpreter as its child.
        return link.pid == self._program.pid or link.hello.get("argv", [])[-len(target) :] == target

    async def _welcome(self, link: AgentLink) -> None:
        hello, launch = link.hello, self._launch
        if "claims" in hello:
            self._children.claim(hello["claims"], hello["address"])
        elif hello.get("holds") and launch:
            self._program.pid = link.pid
            if launch.from_first_instruction:
                self.pid, self._holder = link.pid, link
            else:
                link.post("go")
            self._changed.notify()
            await link.listen(self._changed, self.say)
        elif "unsupported" in hello:
            if link.pid in (self.pid, self._program.pid):
                self._fail(
                    f'{hello["executable"]} is {hello["unsupported"]}, but CPython 3.10 to 3.15 with the GIL is needed. Set "python" to one.'
                )
                await anyio.sleep_forever()
        elif self._is_ours(link):
            await self._adopt(link)
        elif self.pid and self.config["subProcess"]:
            await self._children.offer(link)
        elif not self.pid:
            link.channel.send({"passOn": self._door.address})

    async def _adopt(self, link: AgentLink) -> None:
        config, spec = self.config, importlib.util.find_spec("debugpy")
        assert spec and spec.origin
        options = {name: config[name] for name in ("justMyCode", "subProcess", "showReturnValue")}
        link.channel.send(
            {"options": {**options, "rules": config["rules"] or [], "debugpy": os.path.dirname(spec.origin)}}
        )
        self.pid, self._agent = link.pid, link
        if self.runner:
            self.runner.python.adopt(link)
        else:
            # Importing debugpy, if these need it, overlaps with the native debugger's start.
            link.post("breakpoints", wanted_by(self._ledger))
        await link.listen(self._changed, self.say)

    # The end

    async def end(self, kill: bool | None = None, quietly: bool = False) -> None:
        """By default a launched program is killed, and an attached one runs on."""
        self._is_quiet = quietly
        if not self.ended.is_set():
            self._must_kill = self._must_kill if kill is None or self._first_stop else kill
            if self.runner and not self._must_kill and self._configured.is_set() and self.started.is_set():
                self.runner.leave()
                self._life.deadline = anyio.current_time() + _END_SECONDS
            else:
                self._life.cancel()
            await self.ended.wait()

    async def _finish(self) -> None:
        native, runner, code = self._native, self.runner, None
        has_exited = bool(native and native.exit_code is not None)
        if self._must_kill and not has_exited:
            for pid in {self._program.pid, self.pid} - {0}:
                program.kill_family(pid)
        elif runner and not has_exited and not self._first_stop:
            with anyio.move_on_after(_END_SECONDS), contextlib.suppress(UserError):
                await runner.detach()
        if self._agent:
            self._agent.close()
        if native:
            native.fail("The debug session has ended.")
            native.kill()
        with anyio.move_on_after(_END_SECONDS):
            if native and native.process:
                await native.process.wait()
            if self._program.pid and (self._must_kill or has_exited or not native):
                code = await self._program.wait()
        self._program.stand_down()
        if self.has_started:
            self._report_end(native.exit_code if native and has_exited else code, has_exited)
        self.error = self.error or UserError("The debug session has ended.")
        self.started.set()
        self.ended.set()

    def _report_end(self, code: int | None, has_exited: bool) -> None:
        self._program.drain()
        if has_exited and self.runner:
            for breakpoint in self._ledger:
                if text := unbound.at_exit(self.runner.image, breakpoint):
                    self.say(text)
        if self.error:
            self._editor.say(f"{self.error}\n", category="important")
        if not self._is_quiet:
            if code is not None:
                self._editor.event("exited", {"exitCode": code})
            self._editor.event("terminated")
