"""One run of a program under the debuggers, from the launch or attach to its end."""

import contextlib
import functools
import signal
from collections.abc import Awaitable, Callable

import anyio
import anyio.abc
import anyio.lowlevel

from dap_proxy.agent_client.client import AgentState
from dap_proxy.breakpoints import unbound
from dap_proxy.breakpoints.table import BreakpointTable
from dap_proxy.control import termination
from dap_proxy.control.goals import Replaced
from dap_proxy.control.runner import Leaving, Phase, Runner
from dap_proxy.errors import UserError
from dap_proxy.native import choice, health
from dap_proxy.native.debugger import Debugger, Ended
from dap_proxy.process.live import LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.protocol.wire import Channel, log
from dap_proxy.session import family, guardian, modes
from dap_proxy.session.assembly import Assembly
from dap_proxy.session.config import Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.handshake import Handshake
from dap_proxy.session.hits import HitEvaluator
from dap_proxy.session.program import Program
from dap_proxy.session.reporter import Reporter
from dap_proxy.session.setup import Setup
from dap_proxy.target.events import Stop
from dap_proxy.target.run_loop import Lock
from dap_proxy.waiting import Signal, process_gone

_END_SECONDS = 2
_ORPHAN_SECONDS = 20
_CANCEL_SECONDS = 0.1
# How long a program gets to unwind after Stop.
_UNWIND_SECONDS = 3


class Run:
    def __init__(
        self,
        editor: Editor,
        config: Config,
        table: BreakpointTable,
        configured: anyio.Event,
        on_stop: Callable[[Stop], None],
        on_button: Callable[[str], None],
    ) -> None:
        """`on_button` hears of a Stop or a Restart that the user has pressed in a child's session."""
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
        self.lock = Lock(self._changed)
        self._program = Program(editor)
        self._reporter = Reporter(editor, self._program)
        self._setup = Setup(config, self._reporter)
        self._handshake = Handshake(
            editor,
            config,
            table,
            self._changed,
            self._serve_agent,
            self._reporter.log,
            lambda: self._has_run_python,
            self._fail_early,
            on_button,
            self._end_with_parent,
        )
        self._mode = modes.mode_of(
            modes.Setting(editor, config, self._handshake, self._program, self._changed, self._fail_early)
        )
        handshake, self.children = self._handshake, self._handshake.children
        self._assembly = Assembly(
            config, self._setup, handshake.listener, handshake.addresses, self._mode.owns_program
        )
        self._native: Debugger | None = None
        self._guardian: guardian.Guardian | None = None
        self._tasks = anyio.create_task_group()
        self._life = anyio.CancelScope()
        # An attach borrows threads, which must be put back even if the editor leaves.
        self._attaching = anyio.CancelScope(shield=not self._mode.owns_program)
        self._must_kill = self._mode.owns_program
        self._ran_python_before_exec = False
        # After Stop, the time by which the program and its descendants have to be gone.
        self._unwinding_ends: float | None = None
        self._is_quiet = False

    @property
    def pid(self) -> int:
        return self.runner.target.process.pid if self.runner else self._handshake.pid

    @property
    def is_unwinding(self) -> bool:
        return self._unwinding_ends is not None

    @property
    def _has_run_python(self) -> bool:
        has_agent = self.runner and self.runner.agent.state is not AgentState.NO_INTERPRETER
        return self._ran_python_before_exec or bool(has_agent)

    def _stopped(self, stop: Stop) -> None:
        self._program.drain()
        self._on_stop(stop)

    async def _serve_agent(self, channel: Channel) -> None:
        if self.runner and not self.runner.is_leaving:
            await self.runner.agent.parked.listen(
                channel, self._reporter.log, HitEvaluator(self.runner).line_of
            )

    # The start

    async def serve(self) -> None:
        async with self._tasks as tasks:
            tasks.start_soon(self._handshake.serve)
            self.children.begin(tasks, self._assembly)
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
        config, mode = self.config, self._mode
        if config["noDebug"] and mode.owns_program:
            await self._configured.wait()
            await mode.find(tasks)
            self._guard()
            self._announce()
            await self._program.wait()
            self._must_kill = False
            return
        self._native = native = choice.choose(config["MIMode"], config["miDebuggerPath"], self._changed)
        self._assembly.backend = native.name
        await mode.find(tasks)
        self._guard()
        tasks.start_soon(self._watch_debugger, native)
        await self._start_debugger(native.start)
        await mode.wait()
        self._guard()
        first_stop = None
        with self._attaching:
            async with self.lock.held():
                first_stop = await self._connect(native)
        await anyio.lowlevel.checkpoint()
        self._announce()
        if not first_stop:
            tasks.start_soon(health.report_death, native, self.pid, lambda: self._program.status_of(self.pid))
        await self._drive(native, tasks, first_stop)

    async def _start_debugger(self, start: Callable[[anyio.abc.TaskGroup], Awaitable[None]]) -> None:
        assert self._native
        await start(self._tasks)
        self._guard()
        await self._setup.set_up(self._native)

    async def _connect(self, native: Debugger) -> Stop | None:
        runner, greeting = (
            self._new_runner(await self._mode.connect(native), native),
            self._handshake.greeting,
        )
        # The launcher is a Python too, and only waits to exec the program.
        if not (greeting and greeting.is_launcher):
            await runner.begin(runner.target.process.outer_id(self._mode.greeter))
        return await self._mode.examine(runner.target)

    def _new_runner(self, process: Process, native: Debugger) -> Runner:
        restart = functools.partial(self._start_debugger, native.restart)
        runner = self._assembly.runner(
            process, native, self._table, self.lock, self._reporter, self._stopped, restart
        )
        if runner.target.is_live:
            self.children.watch(runner)
        self.runner = runner
        return runner

    def _announce(self) -> None:
        process = {"name": self._mode.name, "systemProcessId": self.pid or self._program.pid}
        self._editor.event("process", {**process, "startMethod": self.config.request})
        self.has_started = True
        self.started.set()

    def _fail_early(self, cause: str | UserError) -> None:
        if not self.started.is_set() and not self._life.cancel_called:
            self.error = self.error or (UserError(cause) if isinstance(cause, str) else cause)
            self._life.cancel()

    # Watching over it

    async def _watch_debugger(self, native: Debugger) -> None:
        self.error = UserError(await health.until_frozen(native, lambda: self._handshake.pid))
        await self.end()

    @property
    def _own_processes(self) -> set[int]:
        return {self._program.pid, self._handshake.pid} - {0}

    def _guard(self) -> None:
        native, address = self._native, self._handshake.listener.address
        self._guardian = self._guardian or guardian.Guardian(
            address,
            *self._editor.channel.stream.share(),
            native.journal.fd if native else -1,
            self._assembly.trap_log.fd,
        )
        doomed = self._own_processes if self._mode.owns_program else set()
        self._guardian.watch(native.process.pid if native and native.process else 0, doomed)

    async def _drive(self, native: Debugger, tasks: anyio.abc.TaskGroup, first_stop: Stop | None) -> None:
        async def relay_configured() -> None:
            await self._configured.wait()
            self._changed.notify()

        tasks.start_soon(relay_configured)
        await self._changed.until(lambda: self._configured.is_set() or native.is_over)
        assert self.runner
        # Requests must not find the old runner after an exec, so the lock is held throughout.
        async with self.lock.held():
            tasks.start_soon(self._mode.let_go, self.runner)
            try:
                while await self._drive_to_exec(self.runner, first_stop):
                    self._ran_python_before_exec = self._has_run_python
                    runner = self._new_runner(LiveProcess(self.pid), native)
                    if not self._mode.follows_exec(runner.target):
                        return
                    await runner.begin(0)
            except Ended:
                if native.exit_code is None:
                    raise
                self._must_kill = False

    async def _drive_to_exec(self, runner: Runner, first_stop: Stop | None) -> bool:
        """False if the session leaves the program instead."""
        try:
            await runner.drive(self.config["stopOnEntry"] and not self._ran_python_before_exec, first_stop)
        except Leaving:
            return False
        except Replaced:
            pass
        return True

    # The end

    async def terminate(self, quietly: bool = False) -> None:
        """Lets a launched program unwind, as after Ctrl-C. A second call kills it at once."""
        is_gentle = (self._mode.owns_program or self._must_kill) and self.config["onTerminate"] != "kill"
        if is_gentle and self.has_started and not self.is_unwinding:
            self._is_quiet, self._unwinding_ends = quietly, anyio.current_time() + _UNWIND_SECONDS
            with anyio.CancelScope(deadline=self._unwinding_ends):
                if await self._interrupt():
                    await self.ended.wait()
            with anyio.move_on_after(_END_SECONDS):
                async with self.lock.held():
                    if self.runner and self.runner.phase is not Phase.STARTING and not self.ended.is_set():
                        await termination.save_buffers(self.runner)
                        if self._handshake.launch and self._handshake.launch.in_terminal:
                            family.send(self._relatives(), signal.SIGKILL)
                            await termination.exit_at_once(self.runner)
                    await self.end(quietly=self._is_quiet, waits=False)
        await self.end(quietly=quietly and self._is_quiet if self.is_unwinding else quietly)

    def _end_with_parent(self) -> None:
        """The user has stopped the whole program, so this child is ended as a launched program is."""
        if not self.is_unwinding:
            self._must_kill = True
            self._tasks.start_soon(self.terminate)

    def _relatives(self) -> set[int]:
        return family.members(self._own_processes, self._handshake.listener.address) - {self.pid}

    async def _interrupt(self) -> bool:
        """False if the program must not run on."""
        runner, others = self.runner, self._relatives()
        try:
            async with self.lock.held():
                if runner and (runner.phase is Phase.STARTING or not await termination.interrupt(runner)):
                    return False
        except UserError:
            return False
        with anyio.move_on_after(_END_SECONDS):
            await self.children.close()
            await self.children.unwind(others)
        family.send(others, signal.SIGINT)
        return True

    async def end(self, kill: bool | None = None, quietly: bool = False, waits: bool = True) -> None:
        """By default a launched program is killed, and an attached one runs on."""
        self._is_quiet = quietly
        if self.is_unwinding:
            self._unwinding_ends = anyio.current_time()
        if not self.ended.is_set():
            self._must_kill = self._must_kill if kill is None else kill
            patience = 0 if self._must_kill else guardian.DETACH_SECONDS
            self._attaching.deadline = min(self._attaching.deadline, anyio.current_time() + patience)
            if patience and self.runner and self._configured.is_set() and self.started.is_set():
                self._life.deadline = min(self._life.deadline, anyio.current_time() + patience)
            else:
                self._life.cancel()
        while waits and not self.ended.is_set():
            # Again and again, since a request may be between two calls.
            if self.runner and not self._must_kill:
                self.runner.leave()
            with anyio.move_on_after(_CANCEL_SECONDS):
                await self.ended.wait()

    async def _finish(self) -> None:
        native, runner, code = self._native, self.runner, None
        has_exited = bool(native and native.exit_code is not None)
        await self._see_off_program(has_exited)
        for output in self._program.outputs if has_exited or not self._must_kill else ():
            output.abandon()
        if runner:
            runner.agent.parked.close()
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

    async def _see_off_program(self, has_exited: bool) -> None:
        native, runner, address = self._native, self.runner, self._handshake.listener.address
        if self._must_kill and not has_exited:
            family.kill(self._own_processes, address)
        elif self._unwinding_ends is not None:
            with anyio.CancelScope(deadline=self._unwinding_ends):
                for pid in family.members(self._own_processes, address):
                    await process_gone(pid)
            family.kill(self._own_processes, address)
        elif runner and not has_exited and runner.target.is_live:
            with anyio.move_on_after(guardian.DETACH_SECONDS), contextlib.suppress(Ended):
                async with self.lock.held():
                    await runner.detach()
        elif native and has_exited:
            with anyio.move_on_after(_ORPHAN_SECONDS):
                await self.children.settle(lambda: family.members((), address))
        with anyio.move_on_after(_END_SECONDS):
            await self.children.close()

    def _report_end(self, code: int | None, has_exited: bool) -> None:
        self._program.drain()
        is_own_end, is_child = has_exited and not self.is_unwinding, isinstance(self._mode, modes.ChildMode)
        if is_own_end and self.runner and not is_child:
            for breakpoint in self._table:
                if text := unbound.at_exit(self.runner.target, breakpoint):
                    self._reporter.say(text)
        number = self._native.killed_by if self._native and is_own_end else None
        # SIGTERM is how a pool ends its workers.
        if number and code == 128 + number and not (is_child and number == signal.SIGTERM):
            self._reporter.killed(number)
        if self.error:
            self._editor.say(f"{self.error}\n", category="important")
        if not self._is_quiet:
            if code is not None:
                self._editor.event("exited", {"exitCode": code})
            self._editor.event("terminated")
