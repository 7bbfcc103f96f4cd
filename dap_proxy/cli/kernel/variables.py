"""The requests about values that Jupyter adds to DAP. While the kernel is not stopped, ipykernel answers."""

import ast
import contextlib
import json
import os

import anyio

from dap_proxy.cli.kernel.relay import Relay
from dap_proxy.cli.kernel.view import View, is_native
from dap_proxy.errors import UserError
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.session.arguments import Arguments
from dap_proxy.waiting import Signal

SHELL = "__import__('IPython').get_ipython()"


class Variables:
    def __init__(self, view: View, relay: Relay) -> None:
        self._view, self._relay = view, relay
        self._waiting: set[anyio.CancelScope] = set()
        self._answered = Signal()
        self._sources: dict[Library, list[str]] = {}
        # The references that ipykernel has given out since its last list. It answers for no other.
        self._references: set[int] = set()
        self._last: dict[str, Json] = {"inspectVariables": {"variables": []}, "modules": {"modules": []}}

    async def _ask_kernel(self, command: str, arguments: Arguments) -> Json:
        content = {"type": "request", "seq": 0, "command": command, "arguments": arguments.data}
        with anyio.CancelScope() as scope:
            self._waiting.add(scope)
            try:
                reply = await self._relay.ask(self._relay.inner.control, "debug_request", content)
            finally:
                self._waiting.discard(scope)
                self._answered.notify()
            if "body" not in reply:
                raise UserError("ipykernel cannot show this value. It needs debugpy in its environment.")
            if command in self._last:
                self._last[command] = reply["body"]
            return dict(reply["body"])
        if command not in self._last:
            raise UserError("The kernel has stopped meanwhile. Ask again.")
        return self._last[command]

    async def give_up(self) -> None:
        """At a native stop ipykernel is frozen, and a late answer would replace a later stop's variables."""
        for scope in self._waiting:
            scope.cancel()
        await self._answered.until(lambda: not self._waiting)

    async def while_running(self, command: str, arguments: Arguments) -> Json:
        if command == "richInspectVariables":
            arguments.need("variableName", str)
        if command == "variables" and arguments.need("variablesReference", int) not in self._references:
            raise UserError("This value is out of date. Ask for the variables again.")
        body = await self._ask_kernel(command, arguments)
        if command == "inspectVariables":
            self._references.clear()
        self._references.update(each["variablesReference"] for each in body.get("variables", ()))
        return body

    async def modules(self, is_stopped: bool, is_debugging: bool) -> Json:
        """JupyterLab asks after each cell. Its list of kernel sources is the way to a C++ file's gutter."""
        python = self._last["modules"] if is_stopped else await self._ask_kernel("modules", Arguments({}))
        files = self._native_files() if is_debugging else ()
        listed = [{"id": path, "name": os.path.basename(path), "path": path} for path in sorted(files)]
        listed += python["modules"]
        return {"modules": listed, "totalModules": len(listed)}

    def _native_files(self) -> set[str]:
        target = self._view.client.server.target
        sources = target.code.sources
        for library in set(target.libraries) - self._sources.keys():
            files = set(library.lines.files()) if target.code.has_user_code(library) else ()
            self._sources[library] = [
                path for it in files if sources.is_user(it) and (path := sources.local(it))
            ]
        return {path for paths in self._sources.values() for path in paths}

    # At a stop

    async def _python(self, frame: int, text: str, purpose: str) -> Json:
        """In a native frame, Python sees that frame's variables too."""
        prefix = "py " if is_native(self._view.frames.get(frame, {})) else ""
        return await self._view.request("evaluate", expression=prefix + text, frameId=frame, context=purpose)

    async def inspect(self) -> Json:
        view = self._view
        for frame in filter(view.is_cell, await view.stack(view.stopped_thread)):
            if not is_native(frame):
                scope = (await view.request("scopes", frameId=frame["id"]))["scopes"][-1]
                return await view.request("variables", variablesReference=scope["variablesReference"])
        return {"variables": []}

    async def rich(self, arguments: Arguments) -> Json:
        name, frame = arguments.need("variableName", str), arguments.get("frameId", int, 0)
        if not name.isidentifier():
            return {"data": {}, "metadata": {}}
        with contextlib.suppress(UserError, SyntaxError, ValueError):
            found = await self._python(frame, f"{SHELL}._dap_proxy.rich({name})", "clipboard")
            return dict(json.loads(ast.literal_eval(found["result"])))
        # It is a native value that Python has no counterpart for, or Python cannot run at this stop.
        found = await self._view.request("evaluate", expression=name, frameId=frame, context="clipboard")
        return {"data": {"text/plain": found["result"]}, "metadata": {}}

    async def copy_to_globals(self, arguments: Arguments) -> Json:
        source, name = arguments.need("srcVariableName", str), arguments.need("dstVariableName", str)
        if not (source.isidentifier() and name.isidentifier()):
            raise UserError("Only a variable can be copied to the globals, and only under a plain name.")
        text = f"{SHELL}.user_ns.__setitem__({name!r}, {source})"
        await self._python(arguments.need("srcFrameId", int), text, "repl")
        return {}

    async def evaluate(self, arguments: Arguments) -> Json:
        """VS Code's variable view runs Python that returns JSON, and wants that without quotes."""
        if not arguments.child("format").get("rawString", bool, False):
            return await self._view.request("evaluate", **arguments.data)
        frame, text = arguments.get("frameId", int, 0), arguments.need("expression", str)
        body = await self._python(frame, text, "repl")
        if body.get("type") == "str":
            with contextlib.suppress(SyntaxError, ValueError):
                body["result"] = ast.literal_eval(body["result"])
        return {**body, "result": body["result"] or "None"}
