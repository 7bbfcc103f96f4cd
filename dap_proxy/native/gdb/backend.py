"""Drives gdb."""

import contextlib
import functools
import json
import re
import signal
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import anyio
import anyio.abc
import attrs

from dap_proxy import syscalls
from dap_proxy.arch import cpu
from dap_proxy.binary.unwind import Registers
from dap_proxy.errors import UserError
from dap_proxy.native import journal, spawning
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.gdb import console, mi, startup
from dap_proxy.native.gdb.address_index import address_index, first_address, is_one_unit
from dap_proxy.native.gdb.conversation import Conversation, script
from dap_proxy.native.records import FrameRef, StopCause, StopEvent
from dap_proxy.native.signals import IGNORED_SIGNALS, STOP_SIGNALS
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess

OLDEST = 12
INSTALL = "sudo apt install gdb (or: conda install -c conda-forge gdb)"

# From this version on, gdb may look for a name only in a library's index.
_SEARCHES_INDEX_ONLY = 16


class Gdb(Debugger):
    name = "gdb"
    knows_fortran = steps_at_entry = True
    calls_need_program = cpu.GDB_RETURNS_TO_ENTRY

    def _reset(self) -> None:
        super()._reset()
        self._talk: Conversation
        self._version = self._pid = 0
        self._numbers: dict[int, str] = {}
        self._tids: dict[str, int] = {}
        self._running: set[int] = set()
        # Those of them that have been asked to halt.
        self._halting: set[int] = set()
        self._addresses: dict[int, int | None] = {}
        self._made = {0}
        # Where `halt` caught each thread, and which have had their pc changed since they stopped.
        self._caught_at: dict[int, int] = {}
        self._moved: set[int] = set()
        self._maybe_trapped: set[int] = set()
        # The registers with which each thread was last sent on from a breakpoint.
        self._leaving: dict[int, Registers] = {}
        # gdb's catchpoints for the signals that are ignored by default, and the signals whose is enabled.
        self._catchpoints: dict[signal.Signals, int] = {}
        self._catching: set[signal.Signals] = set()
        self._memory: LiveProcess | None = None
        self._has_indexes = False
        # The thread that runs a call of gdb's own, and the one that takes a single step.
        self._evaluating = self._stepping = 0
        self._may_call, self._calls = False, 0
        # Threads that have been sent a SIGTRAP to end a call, and have not stopped for it yet.
        self._signalled: set[int] = set()

    # The conversation

    async def start(self, tasks: anyio.abc.TaskGroup) -> None:
        self._talk = Conversation(await self._spawn(startup.ARGUMENTS), self._changed, self._take)
        tasks.start_soon(self._talk.stream.keep_writing)
        tasks.start_soon(self._read)
        try:
            self._version = await self._ask("version")
        except UserError as error:
            banner = await anyio.run_process([self.path, "--version"], check=False)
            version = banner.stdout.decode(errors="replace").partition("\n")[0] or "no gdb"
            raise UserError(
                f"{self.path} is {version}, but gdb {OLDEST} or newer with Python support is needed. "
                f"Install it with: {INSTALL}"
            ) from error

    async def _read(self) -> None:
        await self._talk.read()
        self._exited()

    def _take(self, record: mi.Record) -> None:
        fields = record.fields
        if record.kind == "=dap-thread":
            tid = int(fields["tid"])
            self._numbers[tid], self._tids[fields["id"]] = fields["id"], tid
            self._running.add(tid)
        elif record.kind == "=dap-breakpoint":
            self._made.add(int(fields["number"]))
        elif record.kind == "=dap-call":
            # They nest: gdb calls malloc for a string argument.
            self._calls += 1 if fields.get("running") == "1" else -1
            self._evaluating = (
                int(fields.get("tid", self._evaluating)) if self._may_call else self._evaluating
            )
        elif record.kind == "=thread-exited":
            tid = self._tids.pop(fields.get("id", ""), 0)
            if self._numbers.get(tid) == fields.get("id"):
                del self._numbers[tid]
                self._running.discard(tid)
                self._leaving.pop(tid, None)
        elif record.kind == "*stopped":
            self._stopped(fields)

    def _resumed(self, tids: list[int], reply: mi.Record) -> None:
        """A thread that gdb failed to resume would be waited for in vain."""
        message = reply.fields.get("msg", "")
        is_dying = re.search(
            r"No such process|Invalid thread|not being run|terminated|live selected", message
        )
        if reply.kind == "^error" and not is_dying and self._running.intersection(tids):
            self.fail(f"gdb cannot resume the program: {message}")

    def _resume(self, command: str, tids: list[int]) -> None:
        self._talk.post(command, functools.partial(self._resumed, tids))

    def _stopped(self, fields: dict[str, Any]) -> None:
        reasons = fields.get("reason", "")
        reason = reasons if isinstance(reasons, str) else reasons[0]
        name = fields.get("signal-name", "0")
        number = getattr(signal, name, None) or int(re.sub(r"\D", "", name) or 0)
        if reason.startswith("exited"):
            self.ended(-number or int(fields.get("exit-code", "0"), 8))
            return
        tid = self._tids.get(fields.get("thread-id", ""), 0)
        is_asked = tid in self._halting
        self._running.discard(tid)
        self._halting.discard(tid)
        if reason != "breakpoint-hit":
            self.interrupted.add(tid)
        watch = next((fields[key] for key in ("wpt", "hw-rwpt", "hw-awpt") if key in fields), None)
        is_our_signal = number == signal.SIGTRAP and tid in self._signalled
        if is_our_signal:
            self._signalled.remove(tid)
        if not tid or tid == self._evaluating:
            return
        if is_our_signal:
            # The call had ended by itself. Nobody has a hook here, so the thread just goes on.
            self.report(StopEvent(tid, StopCause.BREAKPOINT))
            return
        if reason == "breakpoint-hit":
            is_ours = int(fields["bkptno"]) in self._made
            if not (is_ours and tid == self._stepping):
                self.report(StopEvent(tid, StopCause.BREAKPOINT if is_ours else StopCause.OTHER_BREAKPOINT))
        elif watch:
            self.report(
                StopEvent(
                    tid, StopCause.WATCH, int((watch[0] if isinstance(watch, list) else watch)["number"])
                )
            )
        elif reason == "exec":
            self._addresses.clear()
            with contextlib.suppress(OSError):
                self._memory = LiveProcess(self._pid)
            self.report(StopEvent(tid, StopCause.EXEC))
        elif number in STOP_SIGNALS:
            self.report(StopEvent(tid, StopCause.SIGNAL, number))
        elif reason == "signal-received" and not number:
            pc = self._caught_at[tid] = int(fields.get("frame", {}).get("addr", "0"), 16)
            # gdb drops the SIGTRAP of a trap that comes just as the thread is being interrupted.
            if self._memory and self._memory.has_trap(pc - cpu.TRAP_ADVANCE):
                self._maybe_trapped.add(tid)
        elif reason == "signal-received" and is_asked:
            # A signal that gdb passes on has come before the halt. The thread gets it when it goes on.
            pass
        elif reason not in ("", "end-stepping-range"):
            self.report(StopEvent(tid, StopCause.OTHER_BREAKPOINT))

    async def _mi(self, command: str) -> dict[str, Any]:
        self.check()
        reply = await self._talk.ask(command, lambda: self.failure)
        if reply is None or reply.kind == "^error":
            self.check()
            raise UserError(reply.fields.get("msg", "") if reply else "")
        return reply.fields

    async def _ask(self, operation: str, **arguments: Any) -> Any:
        fields = await self._mi(script(operation, arguments))
        return json.loads(fields["json"])

    async def _until(self, condition: Any) -> None:
        await self._changed.until(lambda: condition() or self.is_over)
        self.check()

    # Life cycle

    async def attach(self, pid: int) -> None:
        self._pid, self._memory = pid, LiveProcess(pid)
        # Naming the file keeps gdb from reading the interpreter's symbols, which few sessions need.
        await self._mi(f"-file-exec-file /proc/{pid}/exe")
        if self._memory.foreign_c_library():
            # gdb would take the addresses for its own breakpoints from the wrong files.
            await self._mi("-gdb-set sysroot /dev/null")
        alarm = self._set_alarm(pid)
        await self._ask("attaching", journal_module=journal.__file__, journal=self.journal.path, alarm=alarm)
        await self._mi(f"-target-attach {pid}")
        await self._until(lambda: self._numbers and not self._running)
        numbers = await self._ask("attached", ignored_signals=[each.name for each in IGNORED_SIGNALS])
        self._catchpoints = dict(zip(IGNORED_SIGNALS, numbers, strict=True))
        self._catching = set(self._catchpoints)

    async def open_core(self, program: str, core: str, search_path: Sequence[str]) -> None:
        await super().open_core(program, core, search_path)
        self._running.clear()

    async def detach(self) -> None:
        await self.halt()
        await self._mi("-target-detach")

    async def gone(self) -> None:
        await super().gone()
        if self.process and self._has_indexes:
            spawning.remove_leftovers(self.process.pid)

    # Threads

    def _waiting(self, only: Collection[int] | None, kept: Collection[int]) -> list[int]:
        wanted = self._numbers.keys() if only is None else self._numbers.keys() & only
        return list((wanted - self._running).difference(kept, (event.tid for event in self.events)))

    async def prepare_run(
        self, only: Collection[int] | None, kept: Collection[int], signals: Collection[int]
    ) -> None:
        if self._maybe_trapped:
            await self.halt(())
        for tid in set(self._waiting(only, kept)).difference(signals):
            if tid in self._moved or self._would_hit_again(tid):
                await self._step_off_breakpoint(tid)

    def _would_hit_again(self, tid: int) -> bool:
        """gdb forgets that it is stepping over a breakpoint when a signal with a catchpoint comes between."""
        pc = self._registers.get(tid, {}).get(cpu.PC, 0)
        if not self._memory or tid in self._caught_at or pc not in self._addresses.values():
            return False
        signals = self._memory.signals(tid)
        return any((signals.own | signals.shared) >> number - 1 & 1 for number in self._catchpoints)

    async def run(self, only: Collection[int] | None, kept: Collection[int], signals: dict[int, int]) -> None:
        def waiting() -> list[int]:
            return self._waiting(only, kept)

        await self.prepare_run(only, kept, signals)
        sites = set(self._addresses.values())
        for tid in [tid for tid in waiting() if self._caught_at.get(tid, 0) in sites]:
            if await self.registers(tid) == self._leaving.get(tid):
                # `halt` has caught it before it got away from its last hit.
                del self._caught_at[tid]
        tids, commands = waiting(), []
        if tids and self._memory:
            self._catch({it for it in self._catchpoints if not self._memory.catches(self._pid, it)})
        for tid in tids:
            thread = f"--thread {self._numbers[tid]}"
            if (number := signals.pop(tid, 0)) != 0:
                commands.append(f'-interpreter-exec {thread} console "signal {signal.Signals(number).name}&"')
            elif self._caught_at.get(tid, 0) in sites:
                # gdb would step over this breakpoint, though the thread has not hit it yet.
                commands.append(f'-interpreter-exec {thread} console "jump *$pc&"')
            else:
                commands.append(f"-exec-continue {thread}")
                self._leaving[tid] = self._registers.get(tid, {})
            self._going(tid)
        everyone = len(tids) == len(self._numbers) > 1 and all("-exec-continue" in each for each in commands)
        if everyone:
            self._resume("-exec-continue --all", tids)
        else:
            for tid, command in zip(tids, commands, strict=True):
                self._resume(command, [tid])

    def _catch(self, wanted: set[signal.Signals]) -> None:
        """gdb takes a caught signal for the end of a single step, and loses its place if a handler runs."""
        for number in wanted ^ self._catching:
            self._talk.post(
                f"-break-{'enable' if number in wanted else 'disable'} {self._catchpoints[number]}"
            )
        self._catching = wanted

    def _going(self, tid: int) -> None:
        self._running.add(tid)
        self._registers.pop(tid, None)
        self._caught_at.pop(tid, None)
        self._moved.discard(tid)

    async def _step_off_breakpoint(self, tid: int) -> None:
        """gdb takes a changed pc for a jump, and would report the breakpoint there a second time."""
        pc = (await self.registers(tid))[cpu.PC]
        if pc in self._addresses.values():
            await self.step_instruction(tid)
            self._caught_at[tid] = (await self.registers(tid))[cpu.PC]

    async def halt(self, only: Collection[int] | None = None) -> None:
        asked: set[int] = set()

        def late() -> set[int]:
            return self._running if only is None else self._running.intersection(only)

        while late():
            if only is None:
                self._talk.post("-exec-interrupt --all")
            for tid in () if only is None else late() - asked:
                self._talk.post(f"-exec-interrupt --thread {self._numbers[tid]}")
            asked.update(late())
            self._halting.update(late())
            await self._until(lambda: not late() or late() - asked)
            asked.intersection_update(self._running)
        while self._maybe_trapped:
            tid = self._maybe_trapped.pop()
            if tid in self._numbers and await self._ask("has_trapped", tid=tid):
                self._caught_at.pop(tid, None)
                self.report(StopEvent(tid, StopCause.SIGNAL, signal.SIGTRAP))

    async def step_instruction(self, tid: int) -> None:
        pc = (await self.registers(tid))[cpu.PC]
        in_the_way = [str(handle) for handle, address in self._addresses.items() if address == pc]
        if in_the_way:
            await self.halt()
            self._talk.post(f"-break-disable {' '.join(in_the_way)}")
        self._stepping = tid
        self._catch(set())
        self._going(tid)
        self._resume(f"-exec-step-instruction --thread {self._numbers[tid]}", [tid])
        try:
            await self._until(lambda: tid not in self._running)
        finally:
            self._stepping = 0
            if in_the_way:
                self._talk.post(f"-break-enable {' '.join(in_the_way)}")

    async def set_registers(self, tid: int, values: Registers) -> None:
        await super().set_registers(tid, values)
        self._moved.add(tid)
        self._caught_at.pop(tid, None)

    # Breakpoints

    async def insert(self, address: int, condition: str = "", tid: int = 0) -> int:
        if self._memory and self._memory.read_some(address, 1) in cpu.VECTOR_PREFIXES:
            # To pass a breakpoint gdb runs a copy of its instruction, and it relocates some of these wrongly.
            self.step_in_place()
        handle = await super().insert(address, condition, tid)
        self._addresses[handle] = address
        return handle

    def step_in_place(self) -> None:
        self._talk.post("-gdb-set displaced-stepping off")

    async def remove(self, handle: int) -> None:
        self._addresses.pop(handle, None)
        await super().remove(handle)

    def _loading(self, library: Library) -> tuple[str, dict[str, Any]]:
        """The operation that loads a shared library, and its arguments."""
        # Scanning a library's only unit for names is wasted if gdb then reads that unit, and searches it.
        is_whole = self._version < _SEARCHES_INDEX_ONLY and is_one_unit(library.elf)
        index = address_index(library.elf) if library.is_huge or is_whole else None
        arguments = self._whereabouts(library)
        if index is None:
            return "load_symbols", {**arguments, "is_program": False}
        self._has_indexes = True
        if not is_whole:
            self.partly_read.add(library)
        unit = first_address(index) + library.bias if is_whole else 0
        return "load_with_index", {
            **arguments,
            "build_id": library.elf.build_id,
            "index": index.hex(),
            "unit": unit,
        }

    async def load_symbols(self, library: Library, is_program: bool) -> None:
        if is_program:
            await super().load_symbols(library, is_program)
        else:
            operation, arguments = self._loading(library)
            await self._inquire(operation, **arguments)

    async def follow_libraries(self, change_hook: int) -> None:
        await self._ask("follow_libraries", change_hook=change_hook)

    async def note_generated_code(self, span: range) -> None:
        await self._ask("generated_code", start=span.start, stop=span.stop)

    async def pass_over(self, frames: Sequence[tuple[Registers, Registers]]) -> bool:
        await self._ask("pass_over", frames=frames)
        return True

    def load_ahead(self, library: Library, address: int) -> None:
        for operation, arguments in (self._loading(library), ("describe", {"addresses": [address]})):
            self._talk.post(script(operation, arguments))

    async def forget(self) -> None:
        """Without waiting, since gdb may be loading ahead."""
        self._talk.post(script("forget", {}))

    async def load_names(self, library: Library) -> None:
        await self._ask("load_again", path=library.elf.true_path, bias=library.bias)
        await super().load_names(library)

    async def _resolve(self, library: Library, location: str) -> list[int]:
        try:
            made = (await self._mi(f"-break-insert -d {location}"))["bkpt"]
        except UserError:
            self.check()
            return []
        await self._mi(f"-break-delete {made['number']}")
        places = [
            place for place in made.get("locations", [made]) if not place.get("at", "").endswith("@plt>")
        ]
        found = {int(place["addr"], 16) for place in places if place.get("addr", "").startswith("0x")}
        return sorted(address for address in found if address in library.span)

    async def resolve_line(self, library: Library, file: str, line: int) -> list[int]:
        return await self._resolve(library, f"--source {mi.quote(file)} --line {line}")

    async def resolve_function(self, library: Library, name: str) -> list[int]:
        return await self._resolve(library, f"--function {mi.quote(name)}")

    # Values

    @contextlib.contextmanager
    def _calling(self, tid: int) -> Iterator[None]:
        """For whatever may make gdb call a function in the program."""
        self._may_call, self._evaluating, self._calls = True, 0, 0
        self.journal.note_call(tid)
        try:
            yield
        except UserError as error:
            if "signaled while in a function" in str(error):
                self._signalled.discard(self._evaluating)
            raise
        finally:
            self._moved.update(filter(None, (tid, self._evaluating)))
            self._may_call, self._evaluating, self._calls = False, 0, 0
            self.journal.note_call(0)

    async def evaluate(self, frame: FrameRef, text: str, may_call: bool, *style: Any, **named: Any) -> Any:
        with self._calling(frame.tid if may_call else 0):
            self._moved.add(frame.tid)
            return await super().evaluate(frame, text, may_call, *style, **named)

    def interrupt_evaluation(self) -> None:
        if self._evaluating and self._calls > 0 and self._evaluating not in self._signalled:
            self._signalled.add(self._evaluating)
            syscalls.signal_thread(self._pid, self._evaluating, signal.SIGTRAP)

    async def command(self, text: str, frame: FrameRef | None) -> str:
        text = text.strip()
        console.check(text)
        async with self._changing_registers(frame):
            return await self._command(text, frame)

    async def _command(self, text: str, frame: FrameRef | None) -> str:
        await self._ask("select", frame=frame and attrs.astuple(frame))
        signals = [each.name for each in STOP_SIGNALS]
        before = await self._ask("pinned_settings", signals=signals)
        try:
            with self._calling(0):
                fields = await self._mi(
                    text if text.startswith("-") else f"-interpreter-exec console {mi.quote(text)}"
                )
            said = "".join(self._talk.console) + (json.dumps(fields) if fields else "")
        finally:
            remarks: str = await self._ask("restore_settings", before=before, signals=signals)
        return said + remarks
