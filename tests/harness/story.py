"""A debug session as a user tells it: launch, stop at a marker, step, look."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs

from tests.harness.client import TIMEOUT, Client, Json, Terminal
from tests.harness.markers import Place, Source

INITIALIZE = {
    "clientID": "tests",
    "adapterID": "python-cpp",
    "pathFormat": "path",
    "linesStartAt1": True,
    "columnsStartAt1": True,
    "supportsVariableType": True,
    "supportsVariablePaging": True,
    "supportsRunInTerminalRequest": True,
    "supportsStartDebuggingRequest": True,
    "supportsProgressReporting": True,
    "supportsInvalidatedEvent": True,
}


@attrs.frozen
class Breakpoint:
    """A line or a function, with the options that a bare Place or name cannot carry."""

    target: Place | str
    condition: str | None = None
    hits: str | None = None
    log: str | None = None

    def to_json(self) -> Json:
        target = {"name": self.target} if isinstance(self.target, str) else {"line": self.target.line}
        options = {"condition": self.condition, "hitCondition": self.hits, "logMessage": self.log}
        return target | {key: value for key, value in options.items() if value is not None}


Target = Place | str | Breakpoint


def _breakpoint(target: Target) -> Breakpoint:
    return target if isinstance(target, Breakpoint) else Breakpoint(target)


@attrs.frozen(repr=False)
class Frame:
    """Reads `name file:marker`, or just `name` without a source."""

    raw: Json

    @property
    def id(self) -> int:
        return self.raw["id"]

    @property
    def name(self) -> str:
        return self.raw["name"]

    @property
    def subtle(self) -> bool:
        return self.raw.get("presentationHint") == "subtle"

    @property
    def place(self) -> Place | None:
        path = self.raw.get("source", {}).get("path")
        return Place(Path(path), self.raw["line"]) if path else None

    @property
    def where(self) -> str:
        return repr(self.place) if self.place else self.name

    def __repr__(self) -> str:
        return f"{self.name} {self.place}" if self.place else self.name


@attrs.frozen
class Stop:
    event: Json
    frame: Frame

    @property
    def reason(self) -> str:
        return self.event["reason"]

    @property
    def thread(self) -> int:
        return self.event["threadId"]

    @property
    def where(self) -> str:
        return self.frame.where

    @property
    def hit(self) -> list[int]:
        return self.event.get("hitBreakpointIds", [])


class Debug:
    """Drives one session. A `frame` argument is a Frame, a function name, or None for the top frame."""

    def __init__(self, client: Client, defaults: Json) -> None:
        self.client = client
        self.defaults = defaults
        self.backend: str | None = defaults.get("MIMode")
        self.capabilities: Json = {}
        self.breakpoints: dict[Place | str, Json] = {}
        self.stop: Stop | None = None
        # A slow editor sends its breakpoints only when the debugger has attached.
        self.is_slow = False

    # Starting

    def initialize(self, **overrides: Any) -> Json:
        self.capabilities = self.client.request("initialize", INITIALIZE | overrides)
        return self.capabilities

    def configuration(
        self, program: Source | Path | None = None, *args: Any, path: Sequence[Path] = (), **keys: Any
    ) -> Json:
        """Launch arguments. `path` lists the folders for PYTHONPATH, and a key set to None is left out."""
        config = {**self.defaults, "program": program, "args": list(args) or None, **keys}
        if path:
            config["env"] = {"PYTHONPATH": os.pathsep.join(map(str, path)), **keys.get("env", {})}
        return {key: value for key, value in config.items() if value is not None}

    def launch(
        self,
        program: Source | Path | None = None,
        *args: Any,
        breakpoints: Iterable[Target] = (),
        exceptions: Sequence[str] = (),
        **keys: Any,
    ) -> None:
        """Start the program and leave it running. A string among `breakpoints` names a function."""
        self.start("launch", self.configuration(program, *args, **keys), breakpoints, exceptions)

    def start(
        self, request: str, config: Json, breakpoints: Iterable[Target] = (), exceptions: Sequence[str] = ()
    ) -> None:
        client = self.client
        if not self.capabilities:
            self.initialize()
        seq = client.send(request, {"type": "python-cpp", "request": request, "name": "test", **config})

        def failed() -> bool:
            response = client.peek_response(seq)
            return response is not None and not response["success"]

        client.wait(lambda: client.untaken("initialized") or failed(), "the event initialized")
        if failed():
            client.result(seq)
        client.wait_event("initialized")
        if self.is_slow:
            client.wait(lambda: client.peek_response(seq), f"the answer to {request}")
        self.configure(breakpoints, exceptions)
        client.result(seq)

    def configure(self, breakpoints: Iterable[Target] = (), exceptions: Sequence[str] = ()) -> None:
        by_file: dict[Path | None, list[Breakpoint]] = {}
        for wanted in map(_breakpoint, breakpoints):
            by_file.setdefault(getattr(wanted.target, "path", None), []).append(wanted)
        for path, group in by_file.items():
            if path:
                self.set_breakpoints(Source(path), *group)
            else:
                self.set_function_breakpoints(*group)
        self.client.request("setExceptionBreakpoints", {"filters": list(exceptions)})
        self.client.request("configurationDone")

    def run_to(self, target: Target, program: Source | Path | None = None, *args: Any, **keys: Any) -> Stop:
        """Launch with one breakpoint, and wait until it is hit."""
        self.launch(program, *args, breakpoints=[target], **keys)
        stop = self.wait_stop()
        place = _breakpoint(target).target
        assert isinstance(place, str) or stop.frame.place == place, f"stopped at {stop.frame}, not {place}"
        return stop

    def failed_launch(self, program: Source | Path | None = None, *args: Any, **keys: Any) -> str:
        """The message of a launch that must fail."""
        if not self.capabilities:
            self.initialize()
        return self.client.refusal("launch", self.configuration(program, *args, **keys))

    @property
    def pid(self) -> int:
        return self.client.wait(lambda: self.client.events("process"), "the event process")[-1][
            "systemProcessId"
        ]

    @property
    def terminal(self) -> Terminal:
        return self.client.wait(lambda: self.client.terminals, "runInTerminal")[-1]

    # Breakpoints

    def set_breakpoints(self, source: Source, *targets: Target) -> list[Json]:
        """Replace the breakpoints of one file. The replies are also kept in `breakpoints`, by place."""
        return self._replace("setBreakpoints", {"source": {"path": source}}, targets)

    def set_function_breakpoints(self, *targets: Target) -> list[Json]:
        return self._replace("setFunctionBreakpoints", {}, targets)

    def _replace(self, command: str, arguments: Json, targets: Iterable[Target]) -> list[Json]:
        wanted = [_breakpoint(target) for target in targets]
        body = self.client.request(command, arguments | {"breakpoints": [one.to_json() for one in wanted]})
        self.breakpoints.update(zip([one.target for one in wanted], body["breakpoints"], strict=True))
        return body["breakpoints"]

    # Running

    def wait_stop(self, timeout: float = TIMEOUT) -> Stop:
        __tracebackhide__ = True
        event = self.client.take_event("stopped", "terminated", timeout=timeout)
        assert event["event"] == "stopped", f"the program ended without a stop:\n{self.output(None)}"
        body = event["body"]
        top = self.client.request("stackTrace", {"threadId": body["threadId"], "startFrame": 0, "levels": 1})
        self.stop = Stop(body, Frame(top["stackFrames"][0]))
        return self.stop

    def begin(self, command: str) -> None:
        """Send `continue` or a step for the stopped thread, without waiting for the next stop."""
        stray = self.client.untaken("stopped")
        assert not stray, f"a second stop arrived during the stop at {self.stop.where}: {stray}"
        self.client.request(command, {"threadId": self.stop.thread})

    def resume(self) -> Stop:
        self.begin("continue")
        return self.wait_stop()

    def step_in(self) -> Stop:
        self.begin("stepIn")
        return self.wait_stop()

    def step_over(self) -> Stop:
        self.begin("next")
        return self.wait_stop()

    def step_out(self) -> Stop:
        self.begin("stepOut")
        return self.wait_stop()

    def step_over_to(self, place: Place, limit: int = 6) -> Stop:
        """Step Over until `place`, never leaving its file. Stays put if already there."""
        seen = []
        while self.stop.frame.place != place:
            seen.append(self.step_over().where)
            here = self.stop.frame.place
            assert here and here.path == place.path and len(seen) <= limit, f"{seen} on the way to {place}"
        return self.stop

    def pause(self, thread: int | None = None) -> Stop:
        self.client.request("pause", {"threadId": thread or self.pid})
        return self.wait_stop()

    def wait_exit(self, timeout: float = TIMEOUT) -> int:
        """The exit code. A stop on the way fails the test."""
        __tracebackhide__ = True
        event = self.client.take_event("stopped", "exited", "terminated", timeout=timeout)
        if event["event"] == "stopped":
            raise AssertionError(f"stray stop {event['body']} at {self.stack(event['body']['threadId'])}")
        assert event["event"] == "exited", "terminated came without exited before it"
        self.client.wait_event("terminated")
        return event["body"]["exitCode"]

    def finish(self) -> int:
        """Continue to the end, and return the exit code."""
        __tracebackhide__ = True
        self.begin("continue")
        return self.wait_exit()

    # Looking

    def output(self, category: str | None = "stdout") -> str:
        """The output so far in one category, or with None in all of them."""
        events = self.client.events("output")
        return "".join(e["output"] for e in events if category in (None, e.get("category", "console")))

    def wait_output(self, text: str, category: str | None = "stdout") -> None:
        self.client.wait(lambda: text in self.output(category), f"the output {text!r}")

    def threads(self) -> dict[int, str]:
        return {thread["id"]: thread["name"] for thread in self.client.request("threads")["threads"]}

    def frames(self, thread: int | None = None, **paging: int) -> list[Frame]:
        """Every frame, glue included."""
        body = self.client.request("stackTrace", {"threadId": thread or self.stop.thread, **paging})
        return [Frame(frame) for frame in body["stackFrames"]]

    def stack(self, thread: int | None = None) -> list[str]:
        """The unfolded frames, innermost first, as `name file:marker`."""
        return [repr(frame) for frame in self.frames(thread) if not frame.subtle]

    def places(self, thread: int | None = None) -> list[str]:
        """The unfolded frames that have a source, innermost first, as `file:marker`."""
        return [frame.where for frame in self.frames(thread) if frame.place and not frame.subtle]

    def frame(self, frame: Frame | str | None = None, thread: int | None = None) -> Frame:
        if isinstance(frame, Frame):
            return frame
        frames = self.frames(thread) if frame else self.frames(thread, startFrame=0, levels=1)
        found = [one for one in frames if frame in (None, one.name)]
        assert found, f"no frame {frame} in {frames}"
        return found[0]

    def scopes(self, frame: Frame | str | None = None) -> dict[str, Json]:
        scopes = self.client.request("scopes", {"frameId": self.frame(frame).id})["scopes"]
        return {scope["name"]: scope for scope in scopes}

    def children(self, parent: Json, **paging: Any) -> dict[str, Json]:
        """The variables under a scope, a variable or an evaluation, by name."""
        assert parent["variablesReference"], f"{parent} has no children"
        body = self.client.request(
            "variables", {"variablesReference": parent["variablesReference"], **paging}
        )
        return {variable["name"]: variable for variable in body["variables"]}

    def values(self, parent: Json, **paging: Any) -> dict[str, str]:
        return {name: variable["value"] for name, variable in self.children(parent, **paging).items()}

    def variables(self, frame: Frame | str | None = None, scope: str = "Locals") -> dict[str, Json]:
        return self.children(self.scopes(frame)[scope])

    def locals(self, frame: Frame | str | None = None) -> dict[str, str]:
        return self.values(self.scopes(frame)["Locals"])

    def evaluation(self, expression: str, frame: Frame | str | None = None, context: str = "watch") -> Json:
        arguments = {"expression": expression, "frameId": self.frame(frame).id, "context": context}
        return self.client.request("evaluate", arguments)

    def evaluate(self, expression: str, frame: Frame | str | None = None, context: str = "watch") -> str:
        return self.evaluation(expression, frame, context)["result"]

    def set_variable(self, name: str, value: str, frame: Frame | str | None = None) -> str:
        scope = self.scopes(frame)["Locals"]
        self.children(scope)
        arguments = {"variablesReference": scope["variablesReference"], "name": name, "value": value}
        return self.client.request("setVariable", arguments)["value"]
