"""A stop as text: why, and the combined stack with each frame's source line and locals."""

import itertools
import os

from attrs import frozen

from dap_proxy.cli.client import Requester
from dap_proxy.cli.screen import Screen, Style
from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json

# Of a deep stack, so many frames from the top and from the bottom are shown.
_TOP, _BOTTOM = 40, 10
_MOST_LOCALS = 30
_LONGEST_VALUE = 200
# What a module defines, as opposed to what it computes.
_DEFINITIONS = ("module", "function", "builtin_function_or_method", "type")


def _short_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def source_line(path: str, line: int) -> str:
    try:
        with open(path, errors="replace", newline="\n") as file:
            return next(itertools.islice(file, max(line - 1, 0), None), "").strip()
    except OSError:
        return ""


def _clipped(text: str) -> str:
    text = " ".join(line.strip() for line in text.split("\n")) if "\n" in text else text
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def _is_data(variable: Json) -> bool:
    name: str = variable["name"]
    return variable.get("type") not in _DEFINITIONS and name.isidentifier() and not name.startswith("__")


@frozen
class Reporter:
    client: Requester
    screen: Screen
    all_frames: bool
    all_threads: bool

    async def report(self, stop: Json, process: str, test: str) -> None:
        """`process` names a child, and is empty for the program itself. `test` is pytest's id, if any."""
        paint, tid = self.screen.paint, stop["threadId"]
        threads = {each["id"]: each["name"] for each in (await self.client.request("threads"))["threads"]}
        where = f"in {threads.get(tid, f'thread {tid}')}" + (f" of {process}" if process else "")
        if stop["reason"] == "exception":
            first, *rest = stop.get("description", "").split("\n")
            lines = [paint(f"Stopped by {stop.get('text')} {where}" + (first and f": {first}"), Style.BAD)]
            lines += [paint(line) for line in rest if line]
        else:
            reason = "" if stop["reason"] == "pause" else f" at a {stop['reason']}"
            lines = [paint(f"Stopped{reason} {where}", Style.STRONG)]
        lines[:0] = [paint(f"In test {test}", Style.STRONG)] if test else []
        try:
            lines += await self._stack(tid)
            for other, name in threads.items() if self.all_threads else ():
                if other != tid:
                    lines += ["", paint(f"Thread {name}", Style.STRONG)]
                    lines += await self._stack(other)
        finally:
            self.screen.show("", *lines, "")

    async def _stack(self, tid: int) -> list[str]:
        try:
            body = await self.client.request("stackTrace", threadId=tid)
        except UserError as error:
            return [self._note(f"no stack: {error}")]
        frames = body["stackFrames"]
        unfolded = [
            index
            for index, frame in enumerate(frames)
            if self.all_frames or not index or frame.get("presentationHint") != "subtle"
        ]
        is_whole = body["totalFrames"] == len(frames)
        shown = unfolded
        if not self.all_frames and len(unfolded) > _TOP + _BOTTOM:
            shown = unfolded[:_TOP] + (unfolded[-_BOTTOM:] if is_whole else [])
        lines: list[str] = []
        for index, following in itertools.pairwise([*shown, len(frames)]):
            lines += await self._frame(index, frames[index])
            if (left_out := following - index - 1) and (is_whole or following < len(frames)):
                lines.append(self._note(f"{left_out} frame{'s' * (left_out > 1)} folded"))
        return lines if is_whole else [*lines, self._note(f"the stack has more than {len(frames)} frames")]

    def _note(self, text: str) -> str:
        return "     " + self.screen.paint(f"({text})", Style.FAINT)

    async def _frame(self, index: int, frame: Json) -> list[str]:
        paint, path = self.screen.paint, frame.get("source", {}).get("path")
        style = Style.NATIVE if "instructionPointerReference" in frame else Style.PYTHON
        lines = [f"{f'#{index}':<4} {paint(frame['name'], style)}"]
        if path:
            lines[0] += paint(f" at {_short_path(path)}:{frame['line']}")
            if text := source_line(path, frame["line"]):
                lines.append("       " + paint(f"> {_clipped(text)}", Style.WARNING))
        if path or style is Style.PYTHON:
            variables = await self._locals(frame)
            lines += [
                f"       {paint(each['name'], Style.NAME)} = {paint(_clipped(each['value']))}"
                for each in variables[:_MOST_LOCALS]
            ]
            if len(variables) > _MOST_LOCALS:
                lines.append("  " + self._note(f"{len(variables) - _MOST_LOCALS} more variables"))
        return lines

    async def _children(self, parent: Json) -> list[Json]:
        body = await self.client.request("variables", variablesReference=parent["variablesReference"])
        return list(body["variables"])

    async def _locals(self, frame: Json) -> list[Json]:
        found: list[Json] = []
        is_module = frame["name"] == "<module>"
        try:
            scopes = (await self.client.request("scopes", frameId=frame["id"]))["scopes"]
            for scope in (each for each in scopes if each.get("presentationHint") == "locals"):
                for variable in await self._children(scope):
                    # debugpy gathers functions and classes in groups.
                    if not variable["name"].endswith(" variables"):
                        found.append(variable)
                    elif not is_module:
                        found += await self._children(variable)
        except UserError as error:
            return [*found, {"name": "[no variables]", "value": str(error)}]
        return [each for each in found if not is_module or _is_data(each)]
