"""Jupyter's debug requests. The session lasts as long as the kernel, and a front end joins and leaves it."""

import itertools
import os
from pathlib import Path

import anyio
import anyio.abc

from dap_proxy.cli.kernel.breakpoints import Breakpoints
from dap_proxy.cli.kernel.relay import Execution, Relay, Request
from dap_proxy.cli.kernel.variables import SHELL, Variables
from dap_proxy.cli.kernel.view import View, is_folded, is_native, path_of
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json, log
from dap_proxy.session.arguments import Arguments
from dap_proxy.symbols.sources import Location

_STEPS = ("next", "stepIn", "stepOut")
_OTHER_BREAKPOINTS = ("setFunctionBreakpoints", "setDataBreakpoints", "setInstructionBreakpoints")
# The kernel's life is the front end's business, and the numbers of its requests do not reach the session.
_NOT_OFFERED = (
    "supportsRestartRequest",
    "supportsTerminateRequest",
    "supportTerminateDebuggee",
    "supportsCancelRequest",
)
_REFUSED = ("launch", "restart", "terminate", "cancel")
# With this filter on, the session records where C++ exceptions are thrown.
ALWAYS_FILTERED = "uncaught"
# VS Code's `__mode` for Run by Line.
_RUN_BY_LINE = 0
_MOST_SOURCE_BYTES = 16 << 20


class Debugger:
    def __init__(self, view: View, relay: Relay, tasks: anyio.abc.TaskGroup) -> None:
        self._view, self._relay, self._tasks = view, relay, tasks
        self._client, self._cells = view.client, view.cells
        self.breakpoints = Breakpoints(
            view, lambda it: self.event("breakpoint", reason="changed", breakpoint=it)
        )
        self._variables = Variables(view, relay)
        self._seq = itertools.count(1)
        self.is_started = False
        # The threads that answer the front end, which must never wait at a breakpoint.
        self.service_threads: set[int] = set()
        # The stop that the front end is looking at.
        self.stop: Json | None = None
        self._is_jupyterlab = self._is_vscode = False
        self._is_by_line = self._wants_uncaught = self._is_pause_hidden = False
        # The references of this stop whose children are sent without their types.
        self._untyped: set[int] = set()
        # The cell that the step in progress was taken in.
        self._stepping: Execution | None = None

    def event(self, name: str, **body: object) -> None:
        if self.is_started:
            self._relay.publish(
                "debug_event", {"seq": next(self._seq), "type": "event", "event": name, "body": body}
            )

    # Stops

    async def take_stop(self, stop: Json, is_crash: bool) -> None:
        """Shows it to the front end, or goes on."""
        tid = stop["threadId"]
        order = await self._passing_order(stop, is_crash) if self.is_started else "continue"
        if not order:
            await self._view.begin_stop(tid)
        if order or not self.is_started:
            self._client.post(order or "continue", threadId=tid)
            return
        if "hitBreakpointIds" in stop:
            stop["hitBreakpointIds"] = list(map(self.breakpoints.front_id, stop["hitBreakpointIds"]))
        self.stop, self._stepping, self._untyped = stop, None, set()
        await self._variables.give_up()
        if self.stop is stop:
            self.event("stopped", **stop)

    async def _passing_order(self, stop: Json, is_crash: bool) -> str:
        """Empty for a stop that the user should see."""
        reason, tid = stop["reason"], stop["threadId"]
        is_hidden, self._is_pause_hidden = self._is_pause_hidden, False
        if is_crash:
            return ""
        if tid in self.service_threads or (reason == "pause" and is_hidden):
            return "continue"
        if reason == "exception" and not self._wants_uncaught:
            info = await self._client.request("exceptionInfo", threadId=tid)
            return "continue" if info["breakMode"] == "unhandled" else ""
        if reason == "step" and self._stepping and self._stepping.is_idle:
            return "continue"
        # Run by Line steps on until it is back in the cell, which in a native loop would take for ever.
        is_astray = reason == "step" and self._is_by_line and is_native((await self._view.stack(tid))[0])
        return "stepOut" if is_astray else ""

    def on_idle(self, execution: Execution) -> None:
        if execution is self._stepping:
            self._end_step()

    def _end_step(self) -> None:
        """A step would go on into the next cell. A pause that the front end does not see ends it."""
        self._is_pause_hidden = True
        self._client.post("pause")

    async def _leave_stop(self, command: str, arguments: Json) -> Json:
        stop, self.stop = self.stop, None
        if stop is None:
            if command == "continue":
                return {"allThreadsContinued": True}
            raise UserError("The kernel is not stopped.")
        if command in _STEPS:
            self._stepping = self._view.execution_in(stop["threadId"], self._relay.executions.values())
        # JupyterLab waits for this, which must not come after the next stop.
        self.event("continued", threadId=stop["threadId"], allThreadsContinued=True)
        try:
            return await self._client.request(command, **arguments)
        except UserError:
            self.stop, self._stepping = stop, None
            self.event("stopped", **stop)
            raise

    async def resume(self) -> None:
        await self._leave_stop("continue", {})

    # Joining and leaving

    def _initialize(self, arguments: Arguments) -> Json:
        client = arguments.get("clientID", str, "")
        self._is_jupyterlab = client == "jupyterlab"
        self._is_vscode = self.breakpoints.counts_as_ipython = client == "vscode"
        if not self.is_started:
            self.is_started = True
            self._tasks.start_soon(self._tell_kernel)
        return {key: value for key, value in self._client.capabilities.items() if key not in _NOT_OFFERED}

    async def _tell_kernel(self) -> None:
        await self._relay.execute(f"{SHELL}._dap_proxy.set_debugging({self.is_started})")

    async def leave(self) -> None:
        """Takes away all that the front end has set, and lets the kernel run."""
        if not self.is_started:
            return
        self.event("terminated")
        self.is_started = self._is_by_line = False
        self._tasks.start_soon(self._tell_kernel)
        await self.breakpoints.clear()
        for command in _OTHER_BREAKPOINTS:
            await self._client.request(command, breakpoints=[])
        await self._set_filters(Arguments({}))
        if self._stepping and not self._stepping.is_idle:
            self._end_step()
        await self.resume()

    async def _set_filters(self, arguments: Arguments) -> Json:
        filters = arguments.get("filters", list, [])
        named = [*filters, *(each.data.get("filterId") for each in arguments.each("filterOptions"))]
        self._wants_uncaught = ALWAYS_FILTERED in named
        options = [*arguments.get("filterOptions", list, []), {"filterId": ALWAYS_FILTERED}]
        body = await self._client.request("setExceptionBreakpoints", filters=filters, filterOptions=options)
        return {"breakpoints": body["breakpoints"][:-1]}

    def _info(self) -> Json:
        return {
            "isStarted": self.is_started,
            "hashMethod": "Murmur2",
            "hashSeed": self._cells.seed,
            "tmpFilePrefix": self._cells.folder + "/",
            "tmpFileSuffix": ".py",
            "breakpoints": self.breakpoints.listed(),
            "stoppedThreads": [self.stop["threadId"]] if self.stop else [],
            "richRendering": True,
            "exceptionPaths": ["Python Exceptions"],
            "copyToGlobals": True,
        }

    # Sources and stacks

    def _dump_cell(self, arguments: Arguments) -> Json:
        self._cells.write(cell := self._cells.of(arguments.need("code", str)))
        return {"sourcePath": cell.path}

    async def _source(self, arguments: Arguments) -> Json:
        path = arguments.child("source").get("path", str, "")
        if cell := self._cells.at(path):
            return {"content": cell.code}
        if not path:
            return await self._client.request("source", **arguments.data)
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > _MOST_SOURCE_BYTES:
                raise OSError("there is no such file, or it is too long")
            return {"content": Path(path).read_text("utf-8", "replace")}
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error}.") from error

    async def _set_breakpoints(self, arguments: Arguments) -> Json:
        asked = [{**each.data, "line": each.need("line", int)} for each in arguments.each("breakpoints")]
        return {
            "breakpoints": await self.breakpoints.replace(arguments.child("source").need("path", str), asked)
        }

    def _shown(self, frame: Json) -> Json:
        if not path_of(frame):
            # JupyterLab takes it that each frame has a source.
            return {"source": {"path": ""}, **frame} if self._is_jupyterlab else frame
        place = self.breakpoints.shown(Location(path_of(frame), frame["line"]))
        return {
            **frame,
            "source": {"name": os.path.basename(place.path), "path": place.path},
            "line": place.line,
        }

    async def _stack_trace(self, arguments: Arguments) -> Json:
        frames = await self._view.stack(arguments.need("threadId", int))
        if self._is_jupyterlab:
            # It cannot fold a binding's frames.
            frames = [each for each in frames if not (is_native(each) and is_folded(each))] or frames
        page = frames[arguments.count("startFrame") :][: arguments.count("levels") or None]
        return {"stackFrames": list(map(self._shown, page)), "totalFrames": len(frames)}

    async def _scopes(self, arguments: Arguments) -> Json:
        scopes = (await self._view.request("scopes", **arguments.data))["scopes"]
        if self._is_jupyterlab and is_native(self._view.frames.get(arguments.need("frameId", int), {})):
            # It reads every scope at each stop.
            scopes = [each for each in scopes if each.get("presentationHint") != "registers"]
            self._untyped.update(each["variablesReference"] for each in scopes)
        return {"scopes": scopes}

    async def _children(self, arguments: Arguments) -> Json:
        """JupyterLab shows a variable's type in place of its value, but for a few of Python's types."""
        body = await self._view.request("variables", **arguments.data)
        for variable in body["variables"] if arguments.data["variablesReference"] in self._untyped else ():
            variable.pop("type", None)
            self._untyped.add(variable["variablesReference"])
        return body

    async def _completions(self, arguments: Arguments) -> Json:
        """VS Code counts an item's start from 0. The session cannot tell, since we are its client."""
        targets = (await self._view.request("completions", **arguments.data))["targets"]
        return {"targets": [{**each, "start": each["start"] - 1} for each in targets]}

    # Requests

    async def _respond(self, command: str, arguments: Arguments) -> Json:
        variables, is_stopped = self._variables, self.stop is not None
        match command:
            case "debugInfo":
                return self._info()
            case "initialize":
                return self._initialize(arguments)
            case "disconnect":
                await self.leave()
                return {}
            case "modules":
                return await variables.modules(is_stopped, self.is_started)
            case "inspectVariables" | "richInspectVariables" | "variables" if not is_stopped:
                return await variables.while_running(command, arguments)
            case _ if not self.is_started:
                raise UserError("Debugging is off. Send initialize first.")
            case "attach":
                self._is_by_line = arguments.data.get("__mode") == _RUN_BY_LINE
                self.event("initialized")
                return {}
            case "configurationDone":
                return {}
            case "dumpCell":
                return self._dump_cell(arguments)
            case "source":
                return await self._source(arguments)
            case "setBreakpoints":
                return await self._set_breakpoints(arguments)
            case "setExceptionBreakpoints":
                return await self._set_filters(arguments)
            case "continue" | "next" | "stepIn" | "stepOut":
                return await self._leave_stop(command, arguments.data)
            case "pause":
                self._is_pause_hidden = False
                tid = arguments.get("threadId", int, 0)
                return await self._client.request("pause", threadId=tid)
            case "stackTrace":
                return await self._stack_trace(arguments)
            case "scopes":
                return await self._scopes(arguments)
            case "variables":
                return await self._children(arguments)
            case "evaluate":
                return await variables.evaluate(arguments)
            case "completions" if self._is_vscode:
                return await self._completions(arguments)
            case "inspectVariables":
                return await variables.inspect()
            case "richInspectVariables":
                return await variables.rich(arguments)
            case "copyToGlobals":
                return await variables.copy_to_globals(arguments)
            case _ if command in _REFUSED:
                raise UserError(f"A kernel takes no {command} request. Use the notebook's own buttons.")
        return await self._view.request(command, **arguments.data)

    async def answer(self, request: Request) -> None:
        content = request.content
        reply = {"type": "response", "request_seq": content.get("seq"), "command": content.get("command")}
        try:
            body = await self._respond(
                Arguments(content).need("command", str), Arguments(content.get("arguments"))
            )
            reply |= {"success": True, "body": body}
        except UserError as error:
            reply |= {"success": False, "message": str(error), "body": {}}
        except Exception as error:
            log.exception("A debug request has failed")
            reply |= {"success": False, "message": f"dap-proxy has failed: {error!r}.", "body": {}}
        self._relay.answer(request, {**reply, "seq": next(self._seq)})
