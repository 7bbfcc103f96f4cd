"""Plays the editor for a program and its children: sets the breakpoints, reports each stop, and goes on."""

import contextlib
import os
import signal
import subprocess

import anyio
import anyio.abc
from attrs import define, field

from dap_proxy.breakpoints import unbound
from dap_proxy.breakpoints.table import BreakpointKind, BreakpointSpec
from dap_proxy.cli.client import Client, connect
from dap_proxy.cli.incidents import Incidents
from dap_proxy.cli.report import Reporter
from dap_proxy.cli.screen import Screen, Style, in_options
from dap_proxy.cli.shield import Shield
from dap_proxy.errors import UserError
from dap_proxy.inspection import diagnosis
from dap_proxy.process import halting, procfs
from dap_proxy.protocol.wire import Json
from dap_proxy.waiting import receive_signals

# The status when the program never ran, as with `env` and `timeout`.
FAILED = 125
TIMED_OUT = 124
_EXIT_SECONDS = 5
# How long the program may take to end after SIGTERM, as under Slurm and Kubernetes.
_GRACE_SECONDS = 30


@define(eq=False)
class Wanted:
    """A breakpoint, and what has become of it in all processes together."""

    spec: BreakpointSpec
    is_bound: bool = False
    is_reached: bool = False
    excuse: str = ""


@define
class _Process:
    client: Client
    # Empty for the program itself.
    name: str
    # 0 for the program itself.
    pid: int
    breakpoints: dict[int, Wanted] = field(factory=dict)


class Watcher:
    def __init__(
        self,
        configuration: Json,
        specs: list[BreakpointSpec],
        all_frames: bool,
        all_threads: bool,
        incidents: Incidents,
        timeout: float | None,
        nan: bool = False,
    ) -> None:
        self._configuration = configuration
        self._wanted = [Wanted(spec) for spec in dict.fromkeys(specs)]
        self._all_frames, self._all_threads = all_frames, all_threads
        self._filters = ["uncaught", *["nan"] * nan]
        self._is_core = "coreDumpPath" in configuration
        self._out, self._errors = Screen(1), Screen(2)
        self._tasks: anyio.abc.TaskGroup
        self._program: subprocess.Popen[bytes] | None = None
        self._shield = Shield()
        self._is_running = self._has_exited = False
        self._status: int | None = None
        self._incidents = incidents
        self._timeout = timeout
        # The children that have sessions, whose parents may have ended.
        self._children: set[int] = set()
        self._clients: set[Client] = set()
        self._looking = anyio.Lock()
        # Whether a signal has asked for the end, whatever the program has made of it.
        self.is_interrupted = False

    async def watch(self) -> int:
        """The exit status."""
        with self._shield:
            async with anyio.create_task_group() as self._tasks:
                await self._tasks.start(self._take_signals)
                await self._follow(self._configuration, "")
                # Children that outlive the program run on without the debugger.
                self._tasks.cancel_scope.cancel()
        if self._has_exited and self._status is None:
            self._sum_up()
        code = self._reap()
        return code if self._status is None else self._status

    def _reap(self) -> int:
        if self._program is None:
            return 0
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._program.wait(_EXIT_SECONDS if self._status is None else 0)
        self._program.kill()
        code = self._program.wait()
        return 128 - code if code < 0 else code

    def _roots(self) -> list[int]:
        return [self._program.pid, *self._children] if self._program else []

    def _end(self, status: int) -> None:
        """Kills the whole job. Launchers put their ranks in sessions of their own, out of a group's reach."""
        self._status = status
        for pid in procfs.with_descendants(self._roots(), procfs.parents()):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self._tasks.cancel_scope.cancel()

    def _halt(self, pid: int, tid: int, visit: halting.Visit) -> bool:
        """A thread can have only one tracer, so its own debugger is asked, if it has one."""
        for client in list(self._clients):
            with contextlib.suppress(UserError):
                if tracer := client.server.tracer_of(pid):
                    return diagnosis.halt(tracer, tid, visit)
        return halting.halt(tid, visit)

    async def _show_job(self, kind: str, heading: str) -> None:
        async with self._looking:
            await self._incidents.hang(kind, heading, self._roots(), self._halt)

    async def _time_out(self, seconds: float) -> None:
        await anyio.sleep(seconds)
        await self._show_job("timeout", f"Timed out after {seconds:g} second{'s' * (seconds != 1)}")
        self._end(TIMED_OUT)

    async def _pass_on(self, number: signal.Signals, pid: int) -> None:
        if number == signal.SIGTERM:
            await self._show_job("signal", "Terminated by SIGTERM")
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        self._shield.pass_on_at_end(number)
        await anyio.sleep(_GRACE_SECONDS)
        self._complain(
            f"The program is killed, since it has not ended {_GRACE_SECONDS} s after {number.name}."
        )
        self._end(128 + number)

    async def _take_signals(self, task_status: anyio.abc.TaskStatus[None]) -> None:
        passed = set()
        with receive_signals(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP) as got:
            task_status.started()
            async for number in got:
                self.is_interrupted |= number != signal.SIGQUIT
                if not (self._is_running and self._program):
                    self.is_interrupted = True
                    self._end(128 + number)
                elif number == signal.SIGQUIT:
                    self._tasks.start_soon(self._show_job, "signal", "The job's stacks, on SIGQUIT")
                elif number == signal.SIGINT:
                    self._shield.pass_on(number)
                # `timeout` and a closing terminal send theirs twice, so a second one means no more.
                elif number not in passed:
                    passed.add(number)
                    self._tasks.start_soon(self._pass_on, number, self._program.pid)

    def _complain(self, text: str) -> None:
        self._errors.say(f"dap-proxy: {in_options(text)}", Style.WARNING)

    def _sum_up(self) -> None:
        for wanted in self._wanted:
            if not wanted.is_bound and wanted.excuse:
                self._complain(wanted.excuse)
            elif not wanted.is_reached:
                self._complain(f"{unbound.title(wanted.spec)} was never reached.")

    # One process

    async def _follow_child(self, configuration: Json) -> None:
        self._children.add(configuration["processId"])
        await self._follow(configuration, configuration["name"])
        self._children.discard(configuration["processId"])

    async def _follow(self, configuration: Json, name: str) -> None:
        async with connect() as client, anyio.create_task_group() as tasks:
            process = _Process(client, name, configuration.get("processId", 0))

            async def start() -> None:
                try:
                    await self._start(process, configuration)
                except UserError as error:
                    if not name:
                        self._complain(str(error))
                        self._status = FAILED
                    elif os.path.exists(f"/proc/{configuration['processId']}/exe"):
                        self._complain(f"{name} is not debugged. {error}")
                    tasks.cancel_scope.cancel()

            tasks.start_soon(start)
            self._clients.add(client)
            async for message in client.messages:
                if message["type"] == "request":
                    self._answer(client, message)
                elif not await self._take(process, message["event"], message.get("body", {})):
                    break
            self._clients.remove(client)
            tasks.cancel_scope.cancel()

    async def _start(self, process: _Process, configuration: Json) -> None:
        client = process.client
        launch = await client.start(
            configuration, supportsRunInTerminalRequest=True, supportsStartDebuggingRequest=True
        )
        groups: dict[str, list[Wanted]] = {}
        for wanted in self._wanted:
            groups.setdefault(wanted.spec.name if wanted.spec.kind is BreakpointKind.LINE else "", []).append(
                wanted
            )
        sent = [
            client.post(
                "setBreakpoints",
                source={"path": path},
                breakpoints=[{"line": it.spec.number} for it in group],
            )
            if path
            else client.post("setFunctionBreakpoints", breakpoints=[{"name": it.spec.name} for it in group])
            for path, group in groups.items()
        ]
        client.post("setExceptionBreakpoints", filters=self._filters)
        await client.result(launch)
        for seq, group in zip(sent, groups.values(), strict=True):
            for wanted, reply in zip(group, (await client.result(seq))["breakpoints"], strict=True):
                process.breakpoints[reply["id"]] = wanted
                wanted.is_bound |= reply["verified"]
        await client.request("configurationDone")
        self._is_running = not self._is_core

    def _answer(self, client: Client, request: Json) -> None:
        arguments = request["arguments"]
        if request["command"] == "startDebugging":
            self._tasks.start_soon(self._follow_child, arguments["configuration"])
            client.answer(request)
            return
        try:
            # It inherits all that the shell has opened for it, such as `<(command)`.
            self._program = subprocess.Popen(
                arguments["args"],
                cwd=arguments["cwd"],
                close_fds=False,
                preexec_fn=self._shield.prepare,
            )
        except OSError as error:
            client.answer(request, refusal=str(error))
        else:
            client.answer(request, {"processId": self._program.pid})
            if self._timeout:
                self._tasks.start_soon(self._time_out, self._timeout)

    async def _take(self, process: _Process, event: str, body: Json) -> bool:
        """False at the end of the session."""
        if event == "output":
            self._output(process, body["output"])
        elif event == "breakpoint" and (wanted := process.breakpoints.get(body["breakpoint"]["id"])):
            wanted.is_bound |= body["breakpoint"]["verified"]
        elif event == "exited" and not process.name:
            self._has_exited = True
        elif event == "terminated" and self._is_core:
            self._status = FAILED
        elif event == "stopped":
            for number in process.breakpoints.keys() & body.get("hitBreakpointIds", ()):
                process.breakpoints[number].is_reached = True
            reporter = Reporter(process.client, self._out, self._all_frames, self._all_threads)
            test = ""
            if body["reason"] == "exception" and self._program:
                test = await self._incidents.stop(process.pid or self._program.pid, body, self._halt)
            try:
                await reporter.report(body, process.name, test)
            except UserError as error:
                self._complain(f"A stop of {process.name or 'the program'} cannot be shown. {error}")
                self._status = FAILED if self._is_core else self._status
            if self._is_core:
                return False
            process.client.post("continue", threadId=body["threadId"])
        return event != "terminated"

    def _output(self, process: _Process, text: str) -> None:
        """That a breakpoint never bound is held back: it may have bound in another process."""
        wanted = next((it for it in self._wanted if text.startswith(unbound.heading(it.spec))), None)
        if wanted is None:
            self._complain(f"{process.name}: {text}" if process.name else text)
        elif not (wanted.excuse and process.name):
            wanted.excuse = text
