"""Drives lldb.

lldb-dap has no requests for holding threads, so it only hosts the script in `inside`, which has a socket of
its own. lldb is all-stop: the script halts every thread for an operation, and suspends those that are held.
"""

import contextlib
import itertools
import os
import re
import socket
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import anyio
import anyio.abc
import attrs

from dap_proxy.arch import cpu
from dap_proxy.binary.names import demangle
from dap_proxy.binary.unwind import Registers
from dap_proxy.errors import UserError
from dap_proxy.native import spawning
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import FrameRef, Place, StopCause, StopEvent
from dap_proxy.native.signals import STOP_SIGNALS
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import BadMessage, BrokenStream, Channel, Json

OLDEST = 18
INSTALL = "sudo apt install lldb-19 (or: conda install -c conda-forge lldb)"

_SCRIPT = "dap_proxy.native.lldb.inside.main"
_START_SECONDS = 30
# Operations that leave running threads running.
_PASSIVE = ("forget",)


class Lldb(Debugger):
    name = "lldb"
    knows_fortran = False
    seconds_a_thread = 0.0005

    def _reset(self) -> None:
        super()._reset()
        self._script: Channel
        self._numbers = itertools.count(1)
        self._replies: dict[int, Json | None] = {}
        self._version: str | None = None
        self._hosting = True
        self._ready = False
        self._halts_seen = 0
        self._pid = 0
        self._libraries: weakref.WeakSet[Library] = weakref.WeakSet()
        self._image: tuple[LiveProcess, Libraries] | None = None
        # The last `run`, until anything halts the program.
        self._in_force: Json | None = None

    # The conversation

    async def start(self, tasks: anyio.abc.TaskGroup) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            their_fd = theirs.fileno()
            host = Channel("lldb-dap", await self._spawn([], [their_fd]))
            our_fd = ours.detach()
        self._script = Channel("lldb", Stream(our_fd, our_fd))
        tasks.start_soon(self._script.stream.keep_writing)
        tasks.start_soon(self._read)
        tasks.start_soon(self._host, host, their_fd)
        with anyio.move_on_after(_START_SECONDS):
            await self._changed.until(lambda: self._ready or not self._hosting)
        if not self._ready:
            self.kill()
            found = f"lldb {self._version}" if self._version else "no lldb-dap"
            raise UserError(
                f"{self.path} is {found}, but lldb-dap {OLDEST} or newer with Python support is needed. "
                f"Install it with: {INSTALL}"
            )

    async def _host(self, host: Channel, their_fd: int) -> None:
        """Has lldb-dap run the script, as one command that lasts for the session."""

        async def request(command: str, arguments: Json) -> str:
            host.send(
                {"seq": next(self._numbers), "type": "request", "command": command, "arguments": arguments}
            )
            while message := await host.receive():
                if message.get("type") == "response":
                    return str(message.get("body"))
            raise BrokenStream

        no_init_file = {"sourceInitFile": False, "$__lldb_sourceInitFile": False}
        load = f"{spawning.import_statement(_SCRIPT)}; {_SCRIPT}.serve({their_fd})"
        with contextlib.suppress(BadMessage, BrokenStream), contextlib.closing(host.stream):
            await request("initialize", {"adapterID": "lldb-dap", "pathFormat": "path", **no_init_file})
            banner = await request("evaluate", {"expression": "`version", "context": "repl"})
            if version := re.search(r"lldb version ((\d+)[\w.]*)", banner):
                self._version = version[1]
                if int(version[2]) >= OLDEST:
                    await request("evaluate", {"expression": f"`script {load}", "context": "repl"})
        self._hosting = False
        self._changed.notify()

    async def _read(self) -> None:
        with contextlib.suppress(BadMessage, BrokenStream), contextlib.closing(self._script.stream):
            while message := await self._script.receive():
                self._take(message)
                self._changed.notify()
        self._exited()

    def _take(self, message: Json) -> None:
        event = message.get("event")
        if event == "ready":
            self._ready = True
        elif event == "exit":
            self.ended(message["code"])
        elif event == "failure":
            self.fail(f"lldb has lost control of the program: {message['error']}")
        elif event == "stops":
            self._in_force = None
            for tid, cause, detail in message["events"]:
                self._halts_seen += 1
                if cause == "INTERRUPTED":
                    self.interrupted.add(tid)
                    continue
                if StopCause[cause] is StopCause.EXEC:
                    self._image = None
                    self._libraries.clear()
                    self.interrupted.clear()
                    self._registers.clear()
                self.report(StopEvent(tid, StopCause[cause], detail))
        elif message["id"] in self._replies:
            self._replies[message["id"]] = message

    async def _ask(self, operation: str, **arguments: Any) -> Any:
        self.check()
        if operation not in _PASSIVE:
            self._in_force = None
        number = next(self._numbers)
        self._replies[number] = None
        self._script.send({"id": number, "operation": operation, "arguments": arguments})
        try:
            await self._changed.until(lambda: self._replies[number] or self.failure)
            reply = self._replies[number]
        finally:
            del self._replies[number]
        if reply is None or "error" in reply:
            self.check()
            if reply and reply["lost"] and (unwound := await self._unwind(*arguments["frame"][:3])):
                return await self._ask(operation, **arguments | {"frame": [*arguments["frame"], *unwound]})
            raise UserError(reply["error"] if reply else "")
        return reply["result"]

    async def _unwind(self, tid: int, sp: int, shares_sp: bool) -> tuple[Registers, int | None] | None:
        """The registers and the end of a frame that lldb cannot find. A core's registers cannot be set."""
        if not self._pid:
            return None
        if self._image is None:
            process = LiveProcess(self._pid)
            self._image = process, Libraries(process)
        self._image[1].refresh()
        for frame in backtrace(*self._image, await self.registers(tid)):
            if frame.position == (sp, shares_sp):
                return {**frame.registers, cpu.PC: frame.lookup_pc}, frame.cfa
        return None

    # Life cycle

    async def attach(self, pid: int) -> None:
        self._pid = pid
        moved = LiveProcess(pid).foreign_c_library()
        files = {"journal": self.journal.path, "alarm": self._set_alarm(pid)}
        await self._ask("attach", pid=pid, stop_signals=STOP_SIGNALS, moved=moved, **files)

    async def restart(self, tasks: anyio.abc.TaskGroup) -> None:
        await self._changed.until(lambda: not self._hosting)
        await super().restart(tasks)

    async def detach(self) -> None:
        await self._ask("detach")

    # Threads

    async def run(self, only: Collection[int] | None, kept: Collection[int], signals: dict[int, int]) -> None:
        wanted = {"only": None if only is None else sorted(only), "kept": sorted(kept)}
        if wanted == self._in_force and not signals:
            return
        self._in_force = wanted
        self._registers = {tid: known for tid, known in self._registers.items() if tid in kept}
        # The count tells the script which of its reports `kept` takes into account.
        arguments = {**wanted, "signals": list(signals.items()), "seen": self._halts_seen}
        signals.clear()
        self._script.send({"operation": "run", "arguments": arguments})

    async def halt(self, only: Collection[int] | None = None) -> None:
        await self._ask("halt")

    async def step_instruction(self, tid: int) -> None:
        self._registers.pop(tid, None)
        await self._ask("step_instruction", tid=tid)

    # Debug information

    async def load_symbols(self, library: Library, is_program: bool) -> None:
        self._libraries.add(library)
        await super().load_symbols(library, is_program)
        if (debug_file := library.elf.debug_file) is not library.elf:
            await self._ask("add_debug_file", path=debug_file.path, address=library.inner_address)

    async def describe(self, addresses: Sequence[int]) -> list[list[Place]]:
        chains = []
        for address, (places, starts_row) in zip(
            addresses, await self._inquire("describe", addresses=addresses), strict=True
        ):
            # lldb leaves some of gcc's names mangled.
            chain = [Place(demangle(name.encode()), file, line) for name, file, line in places]
            if chain and starts_row:
                chain[0] = self._statement(address, chain[0])
            chains.append(chain)
        return chains

    def _statement(self, address: int, place: Place) -> Place:
        """Of several line table rows at one address lldb keeps the last, even if it starts no statement."""
        library = next((each for each in self._libraries if each.holds(address)), None)
        rows = library.rows(range(address, address + 1)) if library else []
        if rows and os.path.basename(rows[-1].file) == os.path.basename(place.file):
            return attrs.evolve(place, line=rows[-1].line)
        return place

    async def resolve_line(self, library: Library, file: str, line: int) -> list[int]:
        return list(await self._ask("resolve_line", address=library.inner_address, file=file, line=line))

    async def resolve_function(self, library: Library, name: str) -> list[int]:
        return list(await self._ask("resolve_function", address=library.inner_address, name=name))

    # Values

    def interrupt_evaluation(self) -> None:
        self._script.send({"operation": "interrupt"})

    async def command(self, text: str, frame: FrameRef | None) -> str:
        text = text.strip()
        if "\n" in text or "\r" in text:
            raise UserError("Send lldb one command at a time.")
        if text.startswith(("-", "set debug-file-directory ")):
            # These are gdb's, as "setupCommands" often has. lldb is given each debug file by `load_symbols`.
            return ""
        async with self._changing_registers(frame):
            return str(await self._ask("command", text=text, frame=frame and attrs.astuple(frame)))
