"""`dap-proxy kernel start`: runs ipykernel in a debug session, from its start to its death."""

import argparse
import contextlib
import glob
import os
import signal

import anyio
import anyio.abc

from dap_proxy.cli.client import Client, connect
from dap_proxy.cli.kernel import reports, sockets, spec
from dap_proxy.cli.kernel.cells import Cells
from dap_proxy.cli.kernel.deaths import Deaths
from dap_proxy.cli.kernel.debugger import ALWAYS_FILTERED, Debugger
from dap_proxy.cli.kernel.process import INSIDE, KernelProcess
from dap_proxy.cli.kernel.relay import Execution, Relay, Request
from dap_proxy.cli.kernel.stand_in import stand_in
from dap_proxy.cli.kernel.view import View
from dap_proxy.cli.screen import Screen, Style, in_options
from dap_proxy.cli.serve import start_log
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.waiting import process_gone, receive_signals

# How long native code has to answer an interrupt.
_INTERRUPT_SECONDS = 2
# After a cell has failed, papermill asks for the kernel's version before it reports the failure.
_AFTERLIFE_SECONDS = 2
_UNANSWERED = "The interrupt has had no answer from native code. To end the cell, restart the kernel."
# VS Code runs this before each debugged cell. It would have debugpy look for an adapter that is not there.
_DEBUGPY_SETUP = "import debugpy\ndebugpy.debug_this_thread()"


def _configuration(options: argparse.Namespace, arguments: list[str]) -> Json:
    return {
        "request": "launch",
        "module": "ipykernel_launcher",
        "args": arguments,
        "python": options.python,
        "cwd": os.getcwd(),
        # This way the process is ours to start, with the output that Jupyter has given us.
        "console": "integratedTerminal",
        "env": {"JPY_PARENT_PID": str(os.getpid())},
        "MIMode": options.backend,
        "miDebuggerPath": options.debugger_path,
        "sourceFileMap": dict(pair.split("=", 1) for pair in options.source_map),
        "rules": [
            {"path": INSIDE, "include": False},
            *({"module": name, "include": True} for name in options.step_into),
        ],
        "subProcess": False,
    }


class Supervisor:
    def __init__(
        self, options: argparse.Namespace, relay: Relay, client: Client, tasks: anyio.abc.TaskGroup
    ) -> None:
        self._options, self._relay, self._client, self._tasks = options, relay, client, tasks
        self.process = KernelProcess()
        self.cells = Cells()
        self._view = View(client, self.cells)
        self._debugger = Debugger(self._view, relay, tasks)
        self._deaths = Deaths(self._view, relay)
        self._is_ready = False
        # Set once the end has been asked for.
        self._ending = anyio.Event()
        # Why the kernel could not start, and what the session has last had to say.
        self._failure = self._last_words = ""
        self._interrupted: set[Execution] = set()
        relay.on_input = lambda execution: self.cells.note_execution(execution.code, execution.count)
        relay.take = self._take_request
        relay.on_idle = self._debugger.on_idle

    async def live(self, arguments: list[str]) -> int:
        """Gives the exit status."""
        self._relay.listen_inside(self._tasks)
        self._tasks.start_soon(self.process.serve_inside, self._answer_inside)
        self._tasks.start_soon(self._take_signals)
        if os.environ.get("JPY_PARENT_PID", "1") != "1":
            self._tasks.start_soon(self._follow_parent)
        async with anyio.create_task_group() as starting:
            starting.start_soon(self._start, arguments, starting.cancel_scope)
            async for message in self._client.messages:
                if message["type"] == "request":
                    self._spawn(message)
                elif message["event"] == "terminated":
                    break
                else:
                    with contextlib.suppress(UserError):
                        await self._take_event(message["event"], message.get("body", {}))
            starting.cancel_scope.cancel()
        status = await anyio.to_thread.run_sync(self.process.end)
        if not self._is_ready and not self._ending.is_set():
            await self._explain_failure(status)
            return 1
        await self._relay.settle()
        self._debugger.event("terminated")
        if not self._ending.is_set() and self._deaths.conclude(status, self._last_words):
            stand_in(self._relay, "KernelDied", "The kernel has died. Restart it.", self._ending.set)
            with anyio.move_on_after(_AFTERLIFE_SECONDS):
                await self._ending.wait()
        return 128 - status if status < 0 else status

    # The start

    async def _start(self, arguments: list[str], scope: anyio.CancelScope) -> None:
        client, relay = self._client, self._relay
        configuration = _configuration(self._options, ["-f", relay.inner.connection_file, *arguments])
        try:
            launch = await client.start(configuration, supportsRunInTerminalRequest=True)
            client.post("setExceptionBreakpoints", filters=[ALWAYS_FILTERED])
            client.post("configurationDone")
            await client.result(launch)
            await relay.greet()
            await self.process.load_inside(relay, os.path.abspath(self._options.connection_file))
            await relay.ask(relay.inner.control, "kernel_info_request", {})
        except UserError as error:
            self._failure = in_options(str(error))
            client.server.stop("")
            scope.cancel()
            return
        relay.inner.hide()
        threads = glob.glob("*", root_dir=f"/proc/{self.process.pid}/task")
        self._view.kernel_threads = set(map(int, threads)) - {self.process.pid}
        self._is_ready = True
        relay.listen_outside(self._tasks)

    def _spawn(self, request: Json) -> None:
        try:
            self.process.spawn(request["arguments"]["args"])
        except OSError as error:
            self._client.answer(request, refusal=str(error))
        else:
            self._client.answer(request, {"processId": self.process.pid})

    async def _explain_failure(self, status: int) -> None:
        """A kernel that died now would leave the reason in a log. So this one stays, and tells each cell."""
        self._relay.inner.hide()
        try:
            await anyio.to_thread.run_sync(spec.check_ipykernel, self._options.python)
            cause = (
                self._failure or f"ipykernel has ended with status {status}. Jupyter's log has its output."
            )
        except UserError as error:
            cause = str(error)
        Screen(2).say(f"dap-proxy: {cause}", Style.WARNING)
        stand_in(self._relay, "KernelNotStarted", f"{cause}\nThen restart the kernel.", self._ending.set)
        self._relay.listen_outside(self._tasks)
        await self._ending.wait()

    # The front end's requests

    async def _take_request(self, request: Request) -> bool:
        relay, debugger = self._relay, self._debugger
        match request.kind:
            case "debug_request":
                self._tasks.start_soon(debugger.answer, request)
            case "interrupt_request":
                self._tasks.start_soon(self._interrupt)
                self.process.signal(signal.SIGINT)
                relay.answer(request, {"status": "ok"})
            case "kernel_info_request" if debugger.stop and request.socket is relay.outer.control:
                # This is how a front end that reconnects learns that the kernel is alive.
                relay.answer(request, relay.kernel_info)
            case "execute_request" if request.content.get("code") == _DEBUGPY_SETUP:
                relay.answer(
                    request, {"status": "ok", "execution_count": 0, "user_expressions": {}, "payload": []}
                )
            case "execute_request":
                self.cells.note_execution(str(request.content.get("code")))
                if debugger.is_started:
                    with contextlib.suppress(UserError):
                        await debugger.breakpoints.before_cell()
                return False
            case "shutdown_request":
                self._ending.set()
                with contextlib.suppress(UserError):
                    await debugger.leave()
                return False
            case _:
                return False
        return True

    async def _interrupt(self) -> None:
        """Follows the signal, which a stopped kernel can act on only once it runs."""
        execution = self._relay.running
        with contextlib.suppress(UserError):
            await self._debugger.resume()
        if execution is None or execution in self._interrupted:
            return
        self._interrupted.add(execution)
        await anyio.sleep(_INTERRUPT_SECONDS)
        with contextlib.suppress(UserError):
            if not (execution.is_answered or self._debugger.stop or self._ending.is_set()):
                lines = await reports.hang(self._view, self.process.pid, _UNANSWERED)
                if lines and not execution.is_answered:
                    text = "\n".join([*lines, ""])
                    self._relay.publish("stream", {"name": "stderr", "text": text}, execution.request)
        self._interrupted.discard(execution)

    async def _answer_inside(self, question: str, arguments: Json) -> object:
        if question == "hello":
            self.cells.folder, self.cells.seed = arguments["folder"], arguments["seed"]
            self._debugger.service_threads = set(arguments["threads"])
        elif self._debugger.stop:
            # The question may come from an evaluation, which has the session to itself until it ends.
            return None
        elif question == "loading" and self._debugger.breakpoints.has_passages:
            await self._debugger.breakpoints.update(arguments["path"])
        elif question == "origin":
            return await reports.origin(self._view, arguments["addresses"])
        return None

    # The session's events

    async def _take_event(self, event: str, body: Json) -> None:
        if event == "stopped":
            is_crash = False
            try:
                is_crash = await self._deaths.is_crash(body)
                if is_crash:
                    await self._deaths.report_crash(body, self.process.pid)
            finally:
                await self._debugger.take_stop(body, is_crash)
        elif event == "breakpoint":
            self._debugger.breakpoints.take_change(body["breakpoint"])
        elif event == "output":
            self._last_words = body["output"] if body["category"] == "important" else self._last_words
            self._debugger.event("output", category=body["category"], output=in_options(body["output"]))
        elif event == "thread" and body["threadId"] not in self._view.kernel_threads:
            self._debugger.event(event, **body)

    # The end

    async def _take_signals(self) -> None:
        with receive_signals(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as received:
            async for number in received:
                if number == signal.SIGINT and self._is_ready:
                    self.process.signal(number)
                    self._tasks.start_soon(self._interrupt)
                elif number != signal.SIGINT:
                    self._end(number)

    async def _follow_parent(self) -> None:
        await process_gone(os.getppid())
        self._end(signal.SIGKILL)

    def _end(self, number: int) -> None:
        self._ending.set()
        if self._is_ready and not self._debugger.stop:
            self.process.signal(number)
        else:
            self._client.server.stop("")
            self.process.signal(signal.SIGKILL)


async def _serve(options: argparse.Namespace, arguments: list[str], context: sockets.Context) -> int:
    connection = sockets.read_connection(options.connection_file)
    relay = Relay(sockets.Outer(context, connection), sockets.Inner(context, connection), connection)
    async with connect() as client, anyio.create_task_group() as tasks:
        supervisor = Supervisor(options, relay, client, tasks)
        try:
            status = await supervisor.live(arguments)
        finally:
            supervisor.process.signal(signal.SIGKILL)
            supervisor.cells.remove_files()
            relay.inner.hide()
            tasks.cancel_scope.cancel()
    return status


def run(options: argparse.Namespace, arguments: list[str]) -> int:
    """`arguments` are for ipykernel."""
    start_log(options.log)
    context = sockets.Context()
    try:
        return anyio.run(_serve, options, arguments, context)
    finally:
        # This waits for the last messages to leave.
        context.destroy()
