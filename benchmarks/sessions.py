"""A debug session as an editor drives it: over one adapter, or over debugpy's adapter and gdb."""

import contextlib
import json
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import field, frozen

from benchmarks import processes
from benchmarks.outcomes import Failed
from benchmarks.processes import Trial
from benchmarks.wire import Dap, Json, Mi, fields

FIRST_FRAMES = 20
PAGE = 100

_EDITOR = {
    "clientID": "vscode",
    "adapterID": "benchmark",
    "pathFormat": "path",
    "linesStartAt1": True,
    "columnsStartAt1": True,
    "supportsVariableType": True,
    "supportsVariablePaging": True,
    "supportsProgressReporting": True,
    "supportsStartDebuggingRequest": True,
}


@frozen
class Place:
    """A line, a native function or a whole file: where to break, or where a stop should be."""

    path: Path | None = None
    line: int | None = None
    function: str = ""
    condition: str = ""
    # The number of the hit to stop at, or 0 for each.
    hits: int = 0

    @property
    def native(self) -> bool:
        return self.path is None or self.path.suffix != ".py"

    def holds(self, frame: "Place") -> bool:
        # A method may be inherited.
        name = self.function.rpartition("::")[2]
        return (
            (not name or bool(re.search(rf"{re.escape(name)}\b", frame.function)))
            and (self.path is None or (frame.path is not None and frame.path.name == self.path.name))
            and self.line in (None, frame.line)
        )

    def __str__(self) -> str:
        where = f"{self.path.name}:{self.line or ''}".rstrip(":") if self.path else ""
        return f"{self.function[:60]} {where}".strip()


@frozen
class Stop:
    threads: int
    frames: list[Place]
    variables: dict[str, Json] = field(repr=False)


@frozen
class Program:
    python: Path
    script: Path
    arguments: Sequence[object] = ()
    environment: dict[str, str] = field(factory=dict)

    @property
    def words(self) -> list[str]:
        return [str(self.script), *map(str, self.arguments)]


class Session:
    def __init__(self, trial: Trial, adapter: Sequence[str | Path], keys: Json) -> None:
        self._trial, self._adapter, self._keys = trial, adapter, keys
        self._thread = 0

    def launch(self, program: Program, breakpoints: Sequence[Place]) -> None:
        script, *arguments = program.words
        keys = {"program": script, "args": arguments, "python": str(program.python)}
        keys |= {"cwd": str(self._trial.folder), "console": "internalConsole"}
        self._begin(self._spawn(), "launch", self._keys | keys, breakpoints)

    def attach(self, pid: int, breakpoints: Sequence[Place]) -> None:
        # Seam knows only "pid", which is also an older spelling in dap-proxy.
        key = "processId" if self._keys["type"] == "debugpy" else "pid"
        self._begin(self._spawn(), "attach", self._keys | {key: pid}, breakpoints)

    def next_child(self) -> Json:
        request = self.dap.expect("startDebugging")
        self.dap.accept(request)
        return dict(request["arguments"]["configuration"])

    def follow_children(self, new_session: Callable[[], "Session"], breakpoints: Sequence[Place]) -> None:
        """From now on, starts a session for each child that asks for one, and leaves it running."""

        def join(request: Json) -> None:
            with contextlib.suppress(Failed, OSError):
                self.dap.accept(request)
                new_session().join(request["arguments"]["configuration"], breakpoints)

        def follow() -> None:
            with contextlib.suppress(Failed):
                while request := self.dap.take("a child", lambda one: one.get("command") == "startDebugging"):
                    threading.Thread(target=join, args=[request], daemon=True).start()

        threading.Thread(target=follow, daemon=True).start()

    def join(self, configuration: Json, breakpoints: Sequence[Place]) -> None:
        """Becomes the session that another one asked for on behalf of a child process."""
        if address := configuration.get("connect"):
            with socket.create_connection((address["host"], address["port"])) as link:
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                dap = Dap(self._trial, link.makefile("rb"), link.makefile("wb"))
        else:
            dap = self._spawn()
        self._begin(dap, "attach", configuration, breakpoints)

    def _spawn(self) -> Dap:
        process = self._trial.spawn(self._adapter)
        assert process.stdout and process.stdin
        return Dap(self._trial, process.stdout, process.stdin)

    def _begin(self, dap: Dap, request: str, keys: Json, breakpoints: Sequence[Place]) -> None:
        self.dap = dap
        self._capabilities = dap.ask("initialize", **_EDITOR)
        started = dap.send(request, **{"name": "benchmark", **keys, "request": request})
        dap.expect("initialized")
        filters = self._capabilities.get("exceptionBreakpointFilters", [])
        dap.ask("setExceptionBreakpoints", filters=[one["filter"] for one in filters if one.get("default")])
        self._configure(keys, breakpoints)
        dap.ask("configurationDone")
        dap.answer(started, request)

    def _configure(self, keys: Json, breakpoints: Sequence[Place]) -> None:
        for path in dict.fromkeys(one.path for one in breakpoints if one.path):
            lines = [
                {"line": one.line}
                | ({"condition": one.condition} if one.condition else {})
                | ({"hitCondition": str(one.hits)} if one.hits else {})
                for one in breakpoints
                if one.path == path
            ]
            self.dap.ask("setBreakpoints", source={"name": path.name, "path": str(path)}, breakpoints=lines)
        if functions := [{"name": one.function} for one in breakpoints if not one.path]:
            self.dap.ask("setFunctionBreakpoints", breakpoints=functions)

    def program_pid(self) -> int:
        return int(self.dap.expect("process")["body"]["systemProcessId"])

    def resume(self, command: str = "continue") -> None:
        # The answer is not awaited: a stop in gdb can freeze debugpy before it gives one.
        self.dap.send(command, threadId=self._thread)

    def stop_at(self, place: Place, levels: int = FIRST_FRAMES) -> Stop:
        stop = self.next_stop(place.native, levels)
        if not place.holds(stop.frames[0]):
            raise Failed(f"stopped at {stop.frames[0]}, not at {place}")
        return stop

    def next_stop(self, native: bool, levels: int = FIRST_FRAMES) -> Stop:
        """Waits for a stop and fetches what an editor shows of it. Zero levels mean the whole stack."""
        self._thread = self.dap.expect("stopped")["body"]["threadId"]
        threads = self.dap.ask("threads")["threads"]
        frames = self.dap.ask("stackTrace", threadId=self._thread, startFrame=0, levels=levels)["stackFrames"]
        if not frames:
            raise Failed("the stack is empty")
        scopes = self.dap.ask("scopes", frameId=frames[0]["id"])["scopes"]
        variables = self._children(scopes[0]) if scopes else []
        places = [
            _place((one.get("source") or {}).get("path"), one.get("line"), one["name"]) for one in frames
        ]
        return Stop(len(threads), places, {one["name"]: one for one in variables})

    def _children(self, parent: Json, **page: object) -> list[Json]:
        if not (reference := parent["variablesReference"]):
            return []
        return list(self.dap.ask("variables", variablesReference=reference, **page)["variables"])

    def first_page(self, variable: Json) -> list[str]:
        paged = variable.get("indexedVariables", 0) > PAGE
        page: Json = {"filter": "indexed", "start": 0, "count": PAGE} if paged else {}
        return [one["value"] for one in self._children(variable, **page)]

    def press_stop(self) -> None:
        if self._capabilities.get("supportsTerminateRequest"):
            self.dap.send("terminate")
            self.wait_for_end()
        self.disconnect(terminateDebuggee=True)

    def wait_for_end(self) -> None:
        self.dap.take("the session's end", lambda one: one.get("event") == "terminated")

    def disconnect(self, **arguments: bool) -> None:
        try:
            self.dap.ask("disconnect", **arguments)
        except Failed:
            # An adapter may leave without answering, which an editor takes as a yes.
            self._trial.time_left("the answer to disconnect")
        self.dap.hang_up()


class PythonOnly(Session):
    def _configure(self, keys: Json, breakpoints: Sequence[Place]) -> None:
        super()._configure(keys, [one for one in breakpoints if not one.native])


class TwoDebuggers(PythonOnly):
    """gdb attaches while debugpy still holds the program before its first line, so nobody waits or sleeps."""

    def __init__(self, trial: Trial, adapter: Sequence[str | Path], keys: Json, gdb: str) -> None:
        super().__init__(trial, adapter, keys)
        self._gdb_path = gdb
        self._in_gdb = False

    def _configure(self, keys: Json, breakpoints: Sequence[Place]) -> None:
        super()._configure(keys, breakpoints)
        if "processId" not in keys:
            self._attach_gdb(keys.get("subProcessId") or _launched_by_debugpy(), breakpoints)

    def attach(self, pid: int, breakpoints: Sequence[Place]) -> None:
        super().attach(pid, breakpoints)
        # To attach, debugpy injects itself with a gdb of its own, which may not have left yet.
        while processes.traced(pid):
            self._trial.time_left("debugpy's gdb to detach")
            time.sleep(0.001)
        self._attach_gdb(pid, breakpoints)

    def _attach_gdb(self, pid: int, breakpoints: Sequence[Place]) -> None:
        process = self._trial.spawn([self._gdb_path, "--nx", "--quiet", "--interpreter=mi"])
        assert process.stdout and process.stdin
        self._gdb = gdb = Mi(self._trial, process.stdout, process.stdin)
        gdb.ask("-enable-pretty-printing")
        gdb.ask(f"-target-attach {pid}")
        gdb.stopped()
        for one in breakpoints:
            if one.native:
                condition = f"-c {json.dumps(one.condition)}" if one.condition else ""
                condition += f" -i {one.hits - 1}" if one.hits else ""
                location = f"{one.path}:{one.line}" if one.path else one.function
                gdb.ask(f"-break-insert -f {condition} {json.dumps(location)}")
        gdb.ask("-exec-continue")

    def resume(self, command: str = "continue") -> None:
        if not self._in_gdb:
            return super().resume(command)
        self._in_gdb = False
        self._gdb.ask(f"-exec-{command}")

    def next_stop(self, native: bool, levels: int = FIRST_FRAMES) -> Stop:
        if not native:
            return super().next_stop(native, levels)
        gdb = self._gdb
        # gdb also stops at the PLT stub of a function that has a breakpoint.
        while (event := gdb.stopped()).get("func", "").endswith("@plt"):
            gdb.ask("-exec-continue")
        if event.get("reason", "").startswith("exited"):
            raise Failed("the program ended before a stop in gdb")
        self._in_gdb = True
        threads = gdb.ask("-thread-info").count("target-id=")
        stack = gdb.ask(f"-stack-list-frames 0 {levels - 1}" if levels else "-stack-list-frames")
        frames = [fields(one) for one in stack.split("frame={")[1:]]
        places = [_place(one.get("fullname"), one.get("line"), one.get("func", "")) for one in frames]
        listed = gdb.ask("-stack-list-variables --simple-values").split("{name=")[1:]
        variables = [fields(f"name={one}") for one in listed]
        return Stop(threads, places, {one["name"]: one for one in variables})

    def first_page(self, variable: Json) -> list[str]:
        if not self._in_gdb:
            return super().first_page(variable)
        self._gdb.ask(f"-var-create page * {variable['name']}")
        return re.findall(r'value="([^"]*)"', self._gdb.ask(f"-var-list-children --all-values page 0 {PAGE}"))

    def press_stop(self) -> None:
        if self._in_gdb:
            self._gdb.ask('-interpreter-exec console "kill"')
        super().press_stop()

    def disconnect(self, **arguments: bool) -> None:
        self._gdb.send("-gdb-exit")
        super().disconnect(**arguments)


def _place(path: str | None, line: int | str | None, function: str) -> Place:
    return Place(Path(path) if path else None, int(line or 0), function)


def _launched_by_debugpy() -> int:
    """debugpy names the process only after configurationDone, when it is already running."""
    for pid in processes.descendants():
        if "--connect" in processes.command_line(pid):
            return pid
    raise Failed("debugpy started no program")
