"""The ways in which a session gets its program: by a launch, by an attach, or from a core file."""

import abc
import contextlib
import os
from collections.abc import Callable

import anyio
import anyio.abc
from attrs import frozen

from dap_proxy.agent.environment import FOLDER, SITE
from dap_proxy.agent_client.debugpy_adapter import Debugpy
from dap_proxy.agent_client.listener import Call
from dap_proxy.control.runner import Phase, Runner
from dap_proxy.errors import Moot, UserError
from dap_proxy.exceptions import crashes
from dap_proxy.native.debugger import Debugger
from dap_proxy.process import descriptors
from dap_proxy.process.core import CoreFile
from dap_proxy.process.live import NO_PATCHING, LiveProcess
from dap_proxy.process.process import Process
from dap_proxy.protocol.wire import Json
from dap_proxy.session import attaching, ptrace, relatives
from dap_proxy.session.config import PARENT, Config
from dap_proxy.session.editor import Editor
from dap_proxy.session.handshake import Handshake
from dap_proxy.session.keys import LAUNCH
from dap_proxy.session.launching import Launch
from dap_proxy.session.program import Program
from dap_proxy.target.events import Stop
from dap_proxy.target.target import Target
from dap_proxy.waiting import Signal, process_gone

_START_SECONDS = 60
_ORPHANED = "The parent's debug session has ended or given up, so this child runs on without one."


@frozen
class Setting:
    """What a mode has to work with."""

    editor: Editor
    config: Config
    handshake: Handshake
    program: Program
    changed: Signal
    # Ends a session that has not started yet, with this message.
    fail_early: Callable[[str | UserError], None]

    async def until(self, condition: Callable[[], object], otherwise: str) -> None:
        with anyio.move_on_after(_START_SECONDS):
            await self.changed.until(condition)
        if not condition():
            raise UserError(otherwise)


class Mode(abc.ABC):
    # Whether the end of the session is by default the program's end too.
    owns_program = False

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._handshake = setting.handshake

    @property
    def name(self) -> str:
        return str(self._handshake.pid)

    @abc.abstractmethod
    async def find(self, tasks: anyio.abc.TaskGroup) -> None:
        """Starts or locates the program, before the native debugger starts."""

    async def wait(self) -> None:  # noqa: B027
        """Returns when the program is ready for the debugger."""

    @property
    def greeter(self) -> int:
        """The thread that waits for this session, by the program's own id for it, or 0."""
        return self._handshake.greeting.tid if self._handshake.greeting else 0

    async def connect(self, native: Debugger) -> Process:
        pid = self._handshake.pid
        descriptors.raise_limit()
        try:
            process = LiveProcess(pid)
            if process.can_patch_code():
                await native.attach(pid)
                self._warn_of_missed_children()
                return process
        except (OSError, UserError) as error:
            raise ptrace.refusal(pid, error) from error
        raise UserError(NO_PATCHING)

    def _warn_of_missed_children(self) -> None:
        config, root = self._setting.config, f"/proc/{self._handshake.pid}/root"
        if config["subProcess"] and PARENT not in config.given and not os.path.isdir(root + SITE):
            self._setting.editor.say(
                "Of this program's children, only forked ones can be debugged. For those that start a new "
                f"Python, mount {FOLDER} at that path in the container.\n"
            )

    async def examine(self, target: Target) -> Stop | None:
        """Gives the stop that the session begins with, if any."""
        return None

    async def let_go(self, runner: Runner) -> None:
        """Ends whatever the program waits in, once the editor has set its breakpoints."""
        await self._setting.changed.until(lambda: runner.phase is not Phase.STARTING)
        if self._handshake.greeting:
            self._handshake.greeting.go.set()

    def follows_exec(self, target: Target) -> bool:
        """Whether the session goes on in the program that the process has become."""
        return True

    async def _await_greeting(self) -> None:
        await self._setting.until(
            lambda: self._handshake.greeting, "The program did not start its interpreter."
        )


class LaunchMode(Mode):
    owns_program = True
    # Ends the wait of a Python that a wrapper has started.
    _release: Callable[[], object] = bool

    @property
    def name(self) -> str:
        assert self._handshake.launch
        target = self._handshake.launch.target
        return target[1 if target[0] == "-m" else 0]

    async def find(self, tasks: anyio.abc.TaskGroup) -> None:
        setting, handshake, program = self._setting, self._handshake, self._setting.program
        handshake.launch = launch = Launch.of(setting.config, setting.editor, handshake.addresses)
        if launch.in_terminal:
            if setting.config["redirectOutput"]:
                handshake.intercept = lambda launcher: program.intercept(launcher, tasks)
            await launch.run_in_terminal(setting.config, setting.editor)
            await setting.until(lambda: handshake.started, "The editor's terminal did not start the program.")
            program.pid = handshake.started
        else:
            await program.spawn(launch.command, launch.cwd, launch.environment, tasks)
            handshake.started = handshake.started if launch.from_first_instruction else program.pid
        tasks.start_soon(self._watch_early_exit)

    async def wait(self) -> None:
        await self._await_greeting()
        if self._handshake.launch and self._handshake.launch.is_wrapped:
            from dap_proxy.session import wrappers

            waiting = await wrappers.follow(self._handshake, self._setting.changed)
            self._release = waiting.release if waiting else self._release
            await self._await_greeting()

    async def let_go(self, runner: Runner) -> None:
        await super().let_go(runner)
        self._release()

    async def _watch_early_exit(self) -> None:
        program = self._setting.program
        code = await program.wait()
        program.drain()
        said = "".join(output.tail for output in program.outputs).strip()
        self._setting.fail_early(
            f"The interpreter ended with status {code} before it ran Python. "
            f'Check "python" and "pythonArgs". {said}'
        )


class AttachMode(Mode):
    _debugpy: Debugpy | None = None

    async def find(self, tasks: anyio.abc.TaskGroup) -> None:
        listener, setting = self._handshake.listener, self._setting
        listener.program, self._debugpy = await attaching.find_process(setting.config, setting.editor, tasks)
        with contextlib.suppress(OSError):
            listener.users.add(os.stat(f"/proc/{listener.program}").st_uid)
        config, self._tasks = self._setting.config, tasks
        # Those that start from now on announce themselves.
        is_wanted = config["subProcess"] and PARENT not in config.given and not self._debugpy
        self._existing = list(relatives.existing(listener.program)) if is_wanted else []

    async def let_go(self, runner: Runner) -> None:
        await super().let_go(runner)
        while self._existing:
            self._tasks.start_soon(self._handshake.children.offer_existing, *self._existing.pop(0))
        if self._debugpy:
            await self._setting.changed.until(lambda: not runner.agent.is_behind)
            self._debugpy.let_go()


class ChildMode(AttachMode):
    """An attach at the request of the parent's session, which hands a dormant child over.

    Any other child is sent on to this session's listener, and waits there.
    """

    _parent: Call
    _given: Json

    async def find(self, tasks: anyio.abc.TaskGroup) -> None:
        await super().find(tasks)
        self._handshake.listener.listen_beside(self._handshake.pid)
        try:
            self._parent = Call(str(self._setting.config.given[PARENT]).split(" ")[0])
        except OSError as error:
            raise Moot(_ORPHANED) from error
        self._parent.tell({"claims": self._handshake.pid, "address": self._handshake.listener.address})
        tasks.start_soon(self._watch_early_exit)

    async def wait(self) -> None:
        handshake = self._handshake
        given = await self._parent.ask({"ready": True})
        if given is None:
            raise Moot(_ORPHANED)
        self._given, handshake.awaits_child = given, "threads" not in given
        if handshake.awaits_child:
            await self._await_greeting()

    @property
    def greeter(self) -> int:
        """It cannot be borrowed for Python if a thread has stopped with the GIL."""
        has_stop = any(thread["hit"] or thread["signal"] for thread in self._given.get("threads", ()))
        return super().greeter or (0 if has_stop else self._given["greeter"])

    async def connect(self, native: Debugger) -> Process:
        from dap_proxy.native import handover

        process = await super().connect(native)
        await handover.take(native, self._given.get("threads", []))
        self._parent.tell({"taken": True})
        return process

    async def let_go(self, runner: Runner) -> None:
        runner.triage.throws.origins.take_over(self._given.get("origins", []))
        if self._given["pauses"]:
            runner.pause(0)
        await super().let_go(runner)

    def follows_exec(self, target: Target) -> bool:
        """Only a Python child is traced. If another starts one later, that greets an ancestor's session."""
        if target.libraries.program and target.libraries.program.runs_python:
            return True
        self._handshake.listener.close()
        return False

    async def _watch_early_exit(self) -> None:
        # If the parent's session has not heard by the end that the child is taken, it takes the child back.
        with contextlib.closing(self._parent):
            await process_gone(self._handshake.pid)
        self._setting.fail_early(
            Moot(f"The child process {self._handshake.pid} ended before its debug session had started.")
        )


class CoreMode(Mode):
    _core: CoreFile

    @property
    def _path(self) -> str:
        return self._setting.config.path("coreDumpPath") or ""

    async def find(self, tasks: anyio.abc.TaskGroup) -> None:
        self._core = CoreFile(self._path)

    @property
    def name(self) -> str:
        return str(self._core.pid)

    async def connect(self, native: Debugger) -> Process:
        descriptors.raise_limit()
        return self._core

    async def examine(self, target: Target) -> Stop | None:
        for missing in target.libraries.unreadable:
            target.observer.say(
                f'{missing} is missing. Name a folder with a copy in "additionalSOLibSearchPath".\n'
            )
        if target.libraries.program is None:
            raise UserError(
                'The core file\'s program is missing. Name its folder in "additionalSOLibSearchPath".'
            )
        await target.native.open_core(
            target.libraries.program.path, self._path, self._setting.config.library_folders
        )
        return await crashes.in_core(target, self._core)


def mode_of(setting: Setting) -> Mode:
    config = setting.config
    if config.path("coreDumpPath") and not (config["noDebug"] and config.request == LAUNCH):
        return CoreMode(setting)
    if config.request == LAUNCH:
        return LaunchMode(setting)
    return ChildMode(setting) if PARENT in config.given else AttachMode(setting)
