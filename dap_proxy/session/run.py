"""One run of a program under the debuggers, from the launch or attach to its end."""

import contextlib
import os
from collections.abc import Callable

import anyio
import anyio.abc
import anyio.lowlevel

from dap_proxy.agent_client.client import wanted_by
from dap_proxy.agent_client.connection import Connection
from dap_proxy.agent_client.debugpy_adapter import ListeningDebugpy
from dap_proxy.agent_client.listener import send_to_session
from dap_proxy.breakpoints import unbound
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.control.runner import Leaving, Replaced, Runner
from dap_proxy.errors import UserError
from dap_proxy.exceptions import crashes
from dap_proxy.native import choice, health
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.process.core import CoreFile
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.protocol.wire import log
from dap_proxy.session import attaching, guardian, program, ptrace
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.handshake import Handshake
from dap_proxy.session.keys import LAUNCH
from dap_proxy.session.launching import Launch
from dap_proxy.session.reporter import Reporter
from dap_proxy.symbols.choices import Choices
from dap_proxy.symbols.debuginfod import Debuginfod
from dap_proxy.symbols.setup_commands import debug_folders, debug_folders_command, parse_skip
from dap_proxy.symbols.sources import Sources
from dap_proxy.target.events import Stop
from dap_proxy.target.target import Target
from dap_proxy.waiting import Signal, process_gone

_START_SECONDS = 60
_END_SECONDS = 2
_ORPHAN_SECONDS = 5
_CANCEL_SECONDS = 0.1


class Run:
    def __init__(
        self,
        editor: Editor,
        config: Config,
        table: BreakpointTable,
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
        self._table = table
        self._configured = configured
        self._on_stop = on_stop
        self._changed = Signal()
        self._sources = Sources(config.source_map, config.source_roots, Choices(config["rules"] or ()))
        self._program = program.Program(editor)
        self._reporter = Reporter(editor, self._program)
        self._handshake = Handshake(
            editor, config, self._program, self._changed, self._adopt, self._fail, self._reporter.log
        )
        self._debug_folders = debug_folders(each["text"] for each in config["setupCommands"] or ())
        self._debuginfod: Debuginfod | None = None
        if (config["debuginfod"] or {}).get("enabled"):
            seconds = config.number("debuginfod.timeout", config["debuginfod"].get("timeout", 30))
            self._debuginfod = Debuginfod(seconds, self._reporter)
            self._debug_folders.append(str(self._debuginfod.folder))
        self._native: Debugger | None = None
        self._listening: ListeningDebugpy | None = None
        self._first_stop: Stop | None = None
        self._guardian: guardian.Guardian | None = None
        self._life = anyio.CancelScope()
        # An attach borrows threads, which must be put back even if the editor leaves.
        self._attaching = anyio.CancelScope(shield=config.request != LAUNCH)
        self._must_kill = config.request == LAUNCH
        self._is_quiet = False

    @property
    def pid(self) -> int:
        return self._handshake.pid

    def _stopped(self, stop: Stop) -> None:
        self._program.drain()
        self._on_stop(stop)

    # From start to end

    async def serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._handshake.serve)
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
        await self._drive(native, tasks)

    def _announce(self) -> None:
        launch = self._handshake.launch
        name = launch.target[1 if launch.target[0] == "-m" else 0] if launch else str(self.pid)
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
        tasks.start_soon(self._watch_debugger, native)
        await native.start(tasks)
        self._guard()
        for command in self.config["setupCommands"] or ():
            try:
                if skip := parse_skip(command["text"]):
                    self._sources.choices.skipped.append(skip)
                elif said := await native.command(command["text"], None):
                    self._reporter.say(said.rstrip("\n") + "\n")
            except UserError as error:
                if not command.get("ignoreFailures"):
                    raise UserError(
                        f"The setup command {command['text']!r} failed: {error} "
                        'Correct it, or give it "ignoreFailures": true.'
                    ) from error
        if self._debug_folders:
            await native.command(debug_folders_command(self._debug_folders), None)

    async def _watch_debugger(self, native: Debugger) -> None:
        self.error = UserError(await health.until_frozen(native, lambda: self.pid))
        await self.end()

    def _guard(self) -> None:
        native = self._native
        self._guardian = self._guardian or guardian.Guardian(
            *self._editor.channel.stream.share(), native.journal.fd if native else -1
        )
        doomed = {self._program.pid, self.pid} if self.config.request == LAUNCH else set()
        self._guardian.watch(native.process.pid if native and native.process else 0, doomed)

    async def _start_program(self, tasks: anyio.abc.TaskGroup) -> None:
        self._handshake.launch = launch = Launch.of(
            self.config, self._editor, self._handshake.listener.address
        )
        if launch.in_terminal:
            await launch.run_in_terminal(self.config, self._editor)
            await self._until(lambda: self._program.pid, "The editor's terminal did not start the program.")
        else:
            await self._program.spawn(launch.command, launch.cwd, launch.environment, tasks)
        self._guard()
        tasks.start_soon(self._watch_early_exit)

    async def _watch_early_exit(self) -> None:
        code = await self._program.wait()
        if not self.started.is_set() and not self._life.cancel_called:
            self._program.drain()
            said = "".join(output.tail for output in self._program.outputs).strip()
            self._fail(
                f"The interpreter ended with status {code} before it ran Python. "
                f'Check "python" and "pythonArgs". {said}'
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
        self._handshake.pid, self._listening = await attaching.find_process(config, tasks)
        with contextlib.suppress(OSError):
            self._handshake.listener.users.add(os.stat(f"/proc/{self.pid}").st_uid)
        if parent := config.given.get(PARENT):
            send_to_session(str(parent), {"claims": self.pid, "address": self._handshake.listener.address})
            tasks.start_soon(self._watch_child)

    async def _watch_child(self) -> None:
        await process_gone(self.pid)
        if not self.started.is_set():
            self._fail(f"The child process {self.pid} ended before its debug session had started.")

    async def _attach(self, native: Debugger, tasks: anyio.abc.TaskGroup) -> None:
        is_launch = self.config.request == LAUNCH
        await (self._start_program if is_launch else self._find_process)(tasks)
        await self._start_debugger(native, tasks)
        if is_launch or PARENT in self.config.given:
            await self._until(
                lambda: self._handshake.holder or (self._handshake.agent and self._handshake.agent.listener),
                "The program did not start its interpreter.",
            )
        self._guard()
        with self._attaching:
            await self._take_process(native)
        await anyio.lowlevel.checkpoint()
        tasks.start_soon(
            health.report_death,
            native,
            self.pid,
            lambda: self.runner and self.runner.holds_main_thread,
            lambda: self._program.status_of(self.pid),
        )

    async def _take_process(self, native: Debugger) -> None:
        try:
            process = LiveProcess(self.pid)
            await native.attach(self.pid)
        except (OSError, UserError) as error:
            raise ptrace.refusal(self.pid, error) from error
        runner = await self._take_target(process, native)
        for path in runner.target.libraries.unreadable:
            self._reporter.say(
                f"{path} cannot be read or debugged. If it has been rebuilt, restart the program.\n"
            )
        if (
            not self._handshake.agent
            and (interpreter := runner.target.interpreter)
            and interpreter.initialized()
            and not self._handshake.holder
        ):
            async with runner.turn():
                await runner.python.inject_now()

    async def _open_core(self, native: Debugger, tasks: anyio.abc.TaskGroup, path: str) -> None:
        core = CoreFile(path)
        self._handshake.pid, self._must_kill = core.pid, False
        await self._start_debugger(native, tasks)
        target = (await self._take_target(core, native)).target
        for missing in target.libraries.unreadable:
            self._reporter.say(
                f'{missing} is missing. Name a folder with a copy in "additionalSOLibSearchPath".\n'
            )
        if target.libraries.program is None:
            raise UserError(
                'The core file\'s program is missing. Name its folder in "additionalSOLibSearchPath".'
            )
        await native.open_core(target.libraries.program.path, path, self.config.library_folders)
        self._first_stop = await crashes.in_core(target, core)

    async def _take_target(self, process: Process, native: Debugger) -> Runner:
        config = self.config
        target = Target(
            process,
            native,
            self._changed,
            self._sources,
            self._reporter,
            config["justMyCode"],
            [*config.library_folders, *self._debug_folders],
        )
        if self._debuginfod:
            target.watchers.append(self._debuginfod.libraries_changed)
        self.runner = runner = Runner(target, self._table, self._handshake.listener.address, self._stopped)
        if self._handshake.agent and not self._handshake.agent.closed:
            runner.python.adopt(self._handshake.agent)
        async with runner.turn():
            await runner.begin(is_held=bool(self._handshake.holder))
        return runner

    async def _drive(self, native: Debugger, tasks: anyio.abc.TaskGroup) -> None:
        async def relay_configured() -> None:
            await self._configured.wait()
            self._changed.notify()

        tasks.start_soon(relay_configured)
        await self._changed.until(lambda: self._configured.is_set() or native.is_over)
        stop_on_entry = self.config["stopOnEntry"]
        if self._handshake.holder and not native.is_over:
            self._handshake.holder.post("go")
        if self._listening:
            tasks.start_soon(self._let_listening_go, self._listening)
        while self.runner:
            try:
                await self.runner.drive(stop_on_entry, self._first_stop)
            except Replaced:
                stop_on_entry = stop_on_entry and not self._handshake.agent
                self._handshake.holder = None
                if self._handshake.agent:
                    self._handshake.agent.close()
                await self._take_target(LiveProcess(self.pid), native)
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

    def _adopt(self, agent: Connection) -> None:
        if self.runner:
            self.runner.python.adopt(agent)
        else:
            # Importing debugpy, if these need it, overlaps with the native debugger's start.
            agent.post("breakpoints", wanted_by(self._table))

    # The end

    async def end(self, kill: bool | None = None, quietly: bool = False) -> None:
        """By default a launched program is killed, and an attached one runs on."""
        self._is_quiet = quietly
        if not self.ended.is_set():
            self._must_kill = self._must_kill if kill is None or self._first_stop else kill
            patience = 0 if self._must_kill else guardian.DETACH_SECONDS
            self._attaching.deadline = min(self._attaching.deadline, anyio.current_time() + patience)
            if self.runner and self._configured.is_set() and self.started.is_set():
                self._life.deadline = min(self._life.deadline, anyio.current_time() + patience)
            else:
                self._life.cancel()
        while not self.ended.is_set():
            # Again and again, since a request may be between two calls.
            if self.runner and not self._must_kill:
                self.runner.leave()
            with anyio.move_on_after(_CANCEL_SECONDS):
                await self.ended.wait()

    async def _finish(self) -> None:
        native, runner, code = self._native, self.runner, None
        has_exited = bool(native and native.exit_code is not None)
        if self._must_kill and not has_exited:
            for pid in {self._program.pid, self.pid} - {0}:
                guardian.kill_family(pid)
        elif runner and not has_exited and not self._first_stop:
            with anyio.move_on_after(guardian.DETACH_SECONDS):
                await runner.detach()
        if native and has_exited and not native.killed_by:
            with anyio.move_on_after(_ORPHAN_SECONDS):
                await self._handshake.children.settled()
        for output in self._program.outputs if has_exited or not self._must_kill else ():
            output.abandon()
        if self._handshake.agent:
            self._handshake.agent.close()
        if native:
            native.fail("The debug session has ended.")
            native.kill()
        with anyio.move_on_after(_END_SECONDS):
            if native:
                await native.gone()
            if self._program.pid and (self._must_kill or has_exited or not native):
                code = await self._program.wait()
        if self._guardian:
            self._guardian.stand_down()
        if self.has_started:
            # The kernel's word counts first: lldb may lose the status of a program with several threads.
            if native and has_exited and (code is None or self._program.pid != self.pid):
                code = native.exit_code
            self._report_end(code, has_exited)
        self.error = self.error or UserError("The debug session has ended.")
        self.started.set()
        self.ended.set()

    def _report_end(self, code: int | None, has_exited: bool) -> None:
        self._program.drain()
        if has_exited and self.runner and PARENT not in self.config.given:
            for breakpoint in self._table:
                if text := unbound.at_exit(self.runner.target, breakpoint):
                    self._reporter.say(text)
        if self._native and has_exited and self._native.killed_by and code == 128 + self._native.killed_by:
            self._reporter.killed(self._native.killed_by)
        if self.error:
            self._editor.say(f"{self.error}\n", category="important")
        if not self._is_quiet:
            if code is not None:
                self._editor.event("exited", {"exitCode": code})
            self._editor.event("terminated")
