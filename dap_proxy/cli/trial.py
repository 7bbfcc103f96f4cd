"""A short real session: a stop in Python, a stop in native code below it, and a clean exit."""

import os
import tempfile
from pathlib import Path

import anyio

from dap_proxy.cli.client import Client, connect
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json

_SECONDS = 120
# The C library's function stands in for an extension, so that no compiler is needed.
_NATIVE = "getpgrp"
_SCRIPT = """\
import os, sys
def examine(answer):
    os.getpgrp()
    if sys.argv[1]:
        sys.path[0] = os.getcwd()
        __import__(sys.argv[1])
examine(42)
"""
_PYTHON_LINE = 3


async def run(keys: Json, module: str | None, starts: list[str]) -> str:
    """What was seen to work. `starts` are the functions that initialise the module's extensions."""
    outcome: str | UserError = UserError(
        f"It did not end in {_SECONDS} s. --log FILE records how far it got."
    )
    with tempfile.TemporaryDirectory(prefix="dap-proxy-") as folder:
        script = Path(folder, "trial.py")
        script.write_text(_SCRIPT)
        launch = {
            **keys,
            "request": "launch",
            "program": str(script),
            "args": [module or ""],
            "cwd": os.getcwd(),
        }
        async with connect() as client:
            with anyio.move_on_after(_SECONDS):
                try:
                    outcome = await _session(client, {**launch, "subProcess": False}, starts)
                except UserError as error:
                    outcome = error
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


async def _session(client: Client, launch: Json, starts: list[str]) -> str:
    await client.result(await client.start(launch))
    await client.request(
        "setBreakpoints", source={"path": launch["program"]}, breakpoints=[{"line": _PYTHON_LINE}]
    )
    await client.request("configurationDone")
    stops: list[str] = []
    said, code = "", None
    async for message in client.messages:
        event, body = message.get("event"), message.get("body", {})
        if event == "output" and body["category"] in ("stderr", "important"):
            said += body["output"]
        elif event == "stopped":
            stops.append(await _look(client, body))
            following = [[_NATIVE], starts, []][min(len(stops) - 1, 2)]
            await client.request("setFunctionBreakpoints", breakpoints=[{"name": name} for name in following])
            await client.request("continue", threadId=body["threadId"])
        elif event == "exited":
            code = body["exitCode"]
        elif event == "terminated":
            break
    if code != 0:
        ending = "The session broke off." if code is None else f"The program ended with status {code}."
        raise UserError("\n".join([ending, *said.strip().split("\n")[-3:]]).strip())
    if len(stops) < 2:
        raise UserError(
            f"The {'native' if stops else 'Python'} breakpoint was missed. --log FILE records why."
        )
    return f"stopped in Python, then in {' and '.join(stops[1:])} with the Python caller and its locals below"


async def _look(client: Client, stop: Json) -> str:
    """The name of the top frame, once the stack has been checked."""
    frames = (await client.request("stackTrace", threadId=stop["threadId"]))["stackFrames"]
    top = str(frames[0]["name"]) if frames else "no frame"
    if stop["reason"] == "exception":
        raise UserError(
            f"The program got {stop['text']} in {top}. dap-proxy run -c 'import MODULE' shows the stack."
        )
    caller = next((frame for frame in frames if frame["name"] == "examine"), None)
    if caller is None:
        raise UserError(f"The stack at {top} lacks its Python caller. --log FILE records it.")
    scope = (await client.request("scopes", frameId=caller["id"]))["scopes"][0]
    variables = (await client.request("variables", variablesReference=scope["variablesReference"]))[
        "variables"
    ]
    if not any((each["name"], each["value"]) == ("answer", "42") for each in variables):
        raise UserError(f"Python's locals cannot be read at {top}. --log FILE records them.")
    return top
