"""The debug session as a notebook should see it: without the kernel's own threads, frames and names."""

import re
from collections.abc import Iterable
from typing import Any

from dap_proxy.cli.client import Client
from dap_proxy.cli.kernel.cells import Cells
from dap_proxy.cli.kernel.relay import Execution
from dap_proxy.inspection.stacks import python_frames
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import PythonFrame
from dap_proxy.symbols.usercode import Kind

# Some versions of IPython give a cell's statements a name of their own.
_TOP_LEVEL = ("<module>", "<cell line")
_KERNELS_FILE = re.compile(r"/(IPython|ipykernel)/|/dap_proxy/cli/kernel/inside\.py$")
# IPython ends this thread before each fork, and starts another afterwards.
_HISTORY_THREAD = "IPythonHistorySavingThread"
# What IPython keeps in the notebook's namespace.
_KERNELS_NAME = re.compile(
    r"In|Out|exit|quit|open|get_ipython|_{1,3}|_i{1,3}|_[iod]h|_i?\d+|__\w+__|_exit_code"
)


def path_of(frame: Json) -> str:
    return str(frame.get("source", {}).get("path", ""))


def is_native(frame: Json) -> bool:
    return "instructionPointerReference" in frame


def is_folded(frame: Json) -> bool:
    return frame.get("presentationHint") == "subtle" and not _is_note(frame)


def _is_note(frame: Json) -> bool:
    return str(frame["name"]).startswith("[")


class View:
    def __init__(self, client: Client, cells: Cells) -> None:
        self.client = client
        self.cells = cells
        # The threads that the kernel has started for itself, and the one that has stopped.
        self.kernel_threads: set[int] = set()
        self.stopped_thread = 0
        # The frames of this stop, and the frames whose scopes have been opened, by those scopes' references.
        self.frames: dict[int, Json] = {}
        self.scopes: dict[int, tuple[Json, str]] = {}

    def is_kernels_thread(self, tid: int, name: str) -> bool:
        return tid in self.kernel_threads or name.startswith(_HISTORY_THREAD)

    async def begin_stop(self, tid: int) -> None:
        self.stopped_thread, self.frames, self.scopes = tid, {}, {}
        await self.find_copies()

    async def find_copies(self, *loading: str) -> None:
        modules = (await self.client.request("modules"))["modules"]
        self.cells.find_copies([*loading, *(each["path"] for each in modules if "path" in each)])

    def python_frames(self, tid: int) -> list[PythonFrame]:
        """Those of the user's code. They come from memory, however deep the native stack is."""
        return [each for each in python_frames(self.client.server.target, tid) if each.kind is Kind.USER]

    def execution_in(self, tid: int, executions: Iterable[Execution]) -> Execution | None:
        """The cell that a stopped thread runs. The replies of earlier ones may not have been sent yet."""
        paths = [each.location.path for each in self.python_frames(tid) if each.name.startswith(_TOP_LEVEL)]
        return next(
            (it for it in executions if not it.is_answered and self.cells.of(it.code).path in paths), None
        )

    def is_cell(self, frame: Json) -> bool:
        return path_of(frame).startswith(self.cells.folder + "/")

    async def stack(self, tid: int) -> list[Json]:
        return list((await self.request("stackTrace", threadId=tid))["stackFrames"])

    def _trimmed(self, frames: list[Json]) -> list[Json]:
        """A stack ends at the cell, or in another thread at the user's oldest frame."""
        self.frames |= {frame["id"]: frame for frame in frames}
        ends = [at for at, frame in enumerate(frames) if self.is_cell(frame)]
        ends = ends or [at for at, frame in enumerate(frames) if not is_folded(frame) and not _is_note(frame)]
        if not ends:
            return frames
        live = [frame for frame in frames[: ends[-1] + 1] if not _KERNELS_FILE.search(path_of(frame))]
        return live + [frame for frame in frames[ends[-1] + 1 :] if frame["name"].startswith("[C++")]

    def is_namespace(self, reference: int) -> bool:
        """Whether a scope is the notebook's own globals."""
        frame, name = self.scopes.get(reference, ({}, ""))
        return self.is_cell(frame) and (name == "Globals" or frame["name"].startswith(_TOP_LEVEL))

    async def request(self, command: str, **arguments: Any) -> Json:
        body = await self.client.request(command, **arguments)
        if command == "stackTrace":
            unread = body["totalFrames"] - len(body["stackFrames"])
            frames = self._trimmed(body["stackFrames"])
            body = {"stackFrames": frames, "totalFrames": len(frames) + unread}
        elif command == "threads":
            body["threads"] = [
                each
                for each in body["threads"]
                if each["id"] == self.stopped_thread or not self.is_kernels_thread(each["id"], each["name"])
            ]
        elif command == "scopes" and (frame := self.frames.get(arguments["frameId"])):
            self.scopes |= {each["variablesReference"]: (frame, each["name"]) for each in body["scopes"]}
        elif command == "variables" and self.is_namespace(arguments["variablesReference"]):
            body["variables"] = [it for it in body["variables"] if not _KERNELS_NAME.fullmatch(it["name"])]
        return body
