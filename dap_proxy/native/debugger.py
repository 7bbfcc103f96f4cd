"""The interface to gdb and lldb.

Its core is "hold these threads, run the rest". Unwinding, stepping and calls into the program are built on
it once, elsewhere; the debugger controls threads and interprets debug information. Each backend has a script
inside its debugger that answers `_ask`, with the operations that are named here.
"""

import abc
import contextlib
import functools
import signal
from collections import deque
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

import anyio
import anyio.abc
import attrs

from dap_proxy import syscalls
from dap_proxy.arch import cpu
from dap_proxy.binary.unwind import Registers
from dap_proxy.errors import UserError
from dap_proxy.native import spawning
from dap_proxy.native.crash_alarm import CrashAlarm
from dap_proxy.native.journal import Journal
from dap_proxy.native.records import FrameRef, Instruction, Place, Rewound, StopEvent, Value
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.stream import Stream
from dap_proxy.protocol.wire import log
from dap_proxy.waiting import Signal, process_gone


class Ended(UserError):
    """The program or the debugger is gone."""


class Debugger(abc.ABC):
    """Any operation may leave running threads halted. `run` is what sets them going again."""

    name: str
    knows_fortran: bool
    reads_symbols = True
    # Whether it can call a function only once it has read the executable's symbols.
    calls_need_program = False
    # Whether it passes a breakpoint by running a copy of the instruction at the program's entry point.
    steps_at_entry = False
    # What each thread of the program adds to a run and its stop, even if it is not resumed.
    seconds_a_thread = 0.0

    def __init__(self, path: str, changed: Signal) -> None:
        self.path = path
        self._changed = changed
        # `target.threads.Threads` takes these: the stops that threads have made, and the threads
        # whose system call a halt may have broken off.
        self.events: deque[StopEvent] = deque()
        self.interrupted: set[int] = set()
        # Those of them that have been put back before their system call.
        self.rewound: dict[int, Rewound] = {}
        self.exit_code: int | None = None
        # The signal that has ended the program, or 0.
        self.killed_by = 0
        # `signal_details` of the signals that threads had stopped for under another tracer.
        self.inherited_signals: dict[int, tuple[int, int]] = {}
        self.process: spawning.Spawned | None = None
        self._alarm: CrashAlarm | None = None
        # The questions that a debugger has crashed on. No later one is asked them.
        self._fatal: list[list[Any]] = []
        self._reset()

    def _reset(self) -> None:
        """Sets all that goes with one process of the debugger."""
        self.failure: str | None = None
        # The failure is a crash, for which the program has been stopped.
        self.has_crashed = False
        # Loaded libraries of which the debugger knows only the names in the units that it has met.
        self.partly_read: set[Library] = set()
        self._registers: dict[int, Registers] = {}

    @functools.cached_property
    def journal(self) -> Journal:
        return Journal(syscalls.memfd_create("dap-proxy-journal"))

    # For backends

    async def _spawn(self, arguments: Sequence[str], pass_fds: Sequence[int] = ()) -> Stream:
        try:
            self.process = spawning.spawn([self.path, *arguments], pass_fds)
        except OSError as error:
            raise UserError(
                f'{self.path} cannot be run: {error.strerror}. Check "miDebuggerPath".'
            ) from error
        return Stream(*self.process.take_pipes())

    def report(self, event: StopEvent) -> None:
        self.events.append(event)
        self._changed.notify()

    def ended(self, status: int) -> None:
        """A negative status is a signal."""
        self.killed_by = max(-status, 0)
        self.exit_code = 128 - status if status < 0 else status
        self._changed.notify()

    def fail(self, reason: str) -> None:
        self.failure, self._alarm = self.failure or reason, None
        self._changed.notify()

    def _set_alarm(self, pid: int) -> str:
        """Gives the file for the `faulthandler` of the debugger's Python."""
        self._alarm = CrashAlarm(pid)
        return self._alarm.path

    def _exited(self) -> None:
        """The debugger's process has ended."""
        if self._alarm and not self.is_over and (last_words := self._alarm.read()):
            log.error("%s has crashed: %s", self.name, last_words)
            self.has_crashed = True
            self.fail(f"{self.name} has crashed.")
        self.fail(
            f"{self.name} has exited unexpectedly. Start dap-proxy with --log FILE to see its last words."
        )

    @property
    def is_over(self) -> bool:
        return self.exit_code is not None or self.failure is not None

    def check(self) -> None:
        if self.exit_code is not None:
            raise Ended("The program has ended.")
        if self.failure:
            raise Ended(self.failure)

    @abc.abstractmethod
    async def _ask(self, operation: str, **arguments: Any) -> Any:
        """Raises UserError with the debugger's message, or Ended."""

    async def _inquire(self, operation: str, **arguments: Any) -> Any:
        """`_ask` for debug information, over which debuggers crash. An editor would ask again at once."""
        self.check()
        question = [operation, *map(arguments.get, ("frame", "text", "addresses", "path"))]
        if question in self._fatal:
            raise UserError(f'{self.name} has crashed on this before. Try the other debugger, with "MIMode".')
        try:
            return await self._ask(operation, **arguments)
        except Ended:
            if self.has_crashed:
                self._fatal.append(question)
            raise

    # Life cycle

    @abc.abstractmethod
    async def start(self, tasks: anyio.abc.TaskGroup) -> None:
        """Starts the debugger, and refuses one that is too old."""

    async def restart(self, tasks: anyio.abc.TaskGroup) -> None:
        """Once the last process is `gone`. The new one has no program, symbols or breakpoints."""
        self._reset()
        await self.start(tasks)

    @abc.abstractmethod
    async def attach(self, pid: int) -> None:
        """Leaves every thread halted."""

    async def open_core(self, program: str, core: str, search_path: Sequence[str]) -> None:
        await self._ask("open_core", program=program, core=core, search_path=list(search_path))

    @abc.abstractmethod
    async def detach(self) -> None:
        """Removes all breakpoints and lets every thread go."""

    def kill(self) -> None:
        if self.process:
            self.process.signal(signal.SIGKILL)

    async def gone(self) -> None:
        if self.process:
            await process_gone(self.process.pid)
            self.process.reap()

    # Threads

    async def prepare_run(  # noqa: B027
        self, only: Collection[int] | None, kept: Collection[int], signals: Collection[int]
    ) -> None:
        """The part of `run` that may halt other threads, and so break off their system calls."""

    @abc.abstractmethod
    async def run(self, only: Collection[int] | None, kept: Collection[int], signals: dict[int, int]) -> None:
        """Resumes the threads that are not kept, or those of them that are named.

        It takes from `signals` those that it hands over. A thread that stands on a breakpoint does not hit it
        now, unless `halt` caught it just short of it.
        """

    async def run_to_stop(self, tid: int) -> None:
        """Runs one thread through code that ends with a trap, and drops the event. There must be no sites."""
        await self.run([tid], (), {})
        await self._changed.until(lambda: self.is_over or any(it.tid == tid for it in self.events))
        self.check()
        self.events.remove(next(it for it in self.events if it.tid == tid))

    @abc.abstractmethod
    async def halt(self, only: Collection[int] | None = None) -> None:
        """Returns when the threads stand still, and any stop of their own is in `events`."""

    @abc.abstractmethod
    async def step_instruction(self, tid: int) -> None:
        """Runs one instruction of a halted thread, alone. Reports an event only for a signal or a watch."""

    async def registers(self, tid: int) -> Registers:
        """Those of `cpu.REGISTERS`, and `cpu.FLAGS`."""
        if tid not in self._registers:
            self._registers[tid] = await self._ask("registers", tid=tid)
        return self._registers[tid]

    def knows_registers(self, tid: int) -> bool:
        return tid in self._registers

    @property
    def last_registers(self) -> dict[int, Registers]:
        """Of halted threads, as far as they have been read."""
        return dict(self._registers)

    async def signal_details(self, tid: int) -> tuple[int, int]:
        """`si_code` and `si_addr` of the signal that a thread has halted for."""
        code, address = self.inherited_signals.pop(tid, None) or await self._ask("signal_details", tid=tid)
        return code, address

    async def set_registers(self, tid: int, values: Registers) -> None:
        old = await self.registers(tid)
        if values.get(cpu.PC, old[cpu.PC]) != old[cpu.PC]:
            values = {cpu.FLAGS: old[cpu.FLAGS] & ~cpu.BRANCH_FLAGS, **values}
        changed = {name: value % 2**64 for name, value in values.items() if value != old[name]}
        if changed:
            await self._ask("set_registers", tid=tid, values=changed)
            self._registers[tid] = {**old, **changed}

    def note_rewound(self, tid: int, call: Rewound) -> None:
        self.rewound[tid] = call
        self.interrupted.add(tid)

    # Breakpoints

    async def insert(self, address: int, condition: str = "", tid: int = 0) -> int:
        """Gives a handle. With `tid`, other threads pass. A condition that fails counts as true."""
        return int(await self._ask("insert", address=address, condition=condition, tid=tid))

    def step_in_place(self) -> None:  # noqa: B027
        """From now on it passes a breakpoint by lifting it, with the other threads halted."""

    async def lower(self, frame: FrameRef, text: str, frame_bases: list[list[int]]) -> list[Any] | None:
        """As `inside.lowering.lower`, for a frame at the top of its stack."""
        word: list[Any] | None = await self._inquire(
            "lower", frame=attrs.astuple(frame), text=text, frame_bases=frame_bases
        )
        return word

    async def watch(self, address: int, size: int, access: str) -> int:
        """`access` is DAP's: read, write or readWrite."""
        return int(await self._ask("watch", address=address, size=size, access=access))

    async def remove(self, handle: int) -> None:
        await self._ask("remove", handle=handle)

    # Debug information, of libraries whose symbols are loaded

    async def load_symbols(self, library: Library, is_program: bool) -> None:
        await self._inquire("load_symbols", **self._whereabouts(library), is_program=is_program)

    @staticmethod
    def _whereabouts(library: Library) -> dict[str, Any]:
        """The debugger's own idea of the file is wrong after a rebuild, and for a relative name."""
        span = [library.span.start, library.span.stop]
        return {
            "path": library.elf.true_path,
            "address": library.inner_address,
            "bias": library.bias,
            "span": span,
        }

    async def follow_libraries(self, change_hook: int) -> None:  # noqa: B027
        """Catches up with the loader's list, which the debugger need not follow by itself from then on."""

    async def note_generated_code(self, span: range) -> None:  # noqa: B027
        """The functions there have no unwind table, and keep a frame pointer."""

    async def pass_over(self, frames: Sequence[tuple[Registers, Registers]]) -> bool:
        """Takes the registers of frames and of their callers, to unwind them without their libraries.

        False if the debugger cannot use them.
        """
        return False

    def load_ahead(self, library: Library, address: int) -> None:  # noqa: B027
        """Begins to read a shared library, around an address, if that holds up neither us nor the program."""

    async def load_names(self, library: Library) -> None:
        """Makes every name of a library in `partly_read` known, which may take long."""
        self.partly_read.discard(library)

    @abc.abstractmethod
    async def resolve_line(self, library: Library, file: str, line: int) -> list[int]:
        """Where to break for a line of a file as the library names it, or for the next line with code."""

    @abc.abstractmethod
    async def resolve_function(self, library: Library, name: str) -> list[int]:
        """Where to break for a function, past its prologue, inlined copies included."""

    async def describe(self, addresses: Sequence[int]) -> list[list[Place]]:
        """For each address its chain of inlined calls, innermost first. Empty without debug information."""
        return [
            [Place(*place) for place in chain]
            for chain in await self._inquire("describe", addresses=addresses)
        ]

    async def disassemble(self, address: int, count: int) -> list[Instruction]:
        return [Instruction(*each) for each in await self._ask("disassemble", address=address, count=count)]

    # Values, with the frame's thread halted and the symbols of all newer frames loaded

    async def locals(
        self, frame: FrameRef, hexadecimal: bool = False, only: Sequence[str] | None = None
    ) -> list[Value]:
        found = await self._inquire("locals", frame=attrs.astuple(frame), only=only, hexadecimal=hexadecimal)
        return [Value(**value) for value in found]

    async def statics(self, frame: FrameRef, names: Sequence[str]) -> list[Value]:
        """Those of the names that mean a global or a static member of the frame's own library there."""
        return [Value(**it) for it in await self._ask("statics", frame=attrs.astuple(frame), names=names)]

    async def children(
        self, reference: int, start: int, count: int, hexadecimal: bool = False
    ) -> list[Value]:
        found = await self._ask(
            "children", reference=reference, start=start, count=count, hexadecimal=hexadecimal
        )
        return [Value(**value) for value in found]

    async def entries(self, reference: int, count: int) -> list[tuple[Value, Value]]:
        """The first keys and values of a map."""
        found = await self._ask("entries", reference=reference, count=count)
        return [(Value(**key), Value(**value)) for key, value in found]

    async def child(self, reference: int, name: str) -> Value | None:
        """Its `expression` stands for the object itself, for a short while."""
        found = await self._ask("child", reference=reference, name=name)
        return Value(**found) if found else None

    async def evaluate(
        self,
        frame: FrameRef,
        text: str,
        may_call: bool,
        hexadecimal: bool = False,
        is_whole: bool = False,
        count: int | None = None,
    ) -> Value:
        """A call in it runs on that thread alone, passes breakpoints, and is undone if it faults.

        `is_whole` leaves no element out of the text. With `count`, a pointer stands for that many elements.
        """
        style = {"hexadecimal": hexadecimal, "is_whole": is_whole, "count": count}
        place = attrs.astuple(frame)
        async with self._changing_registers(frame, may_call):
            return Value(
                **await self._inquire("evaluate", frame=place, text=text, may_call=may_call, **style)
            )

    @contextlib.asynccontextmanager
    async def _changing_registers(self, frame: FrameRef | None, may_call: bool = True) -> AsyncIterator[None]:
        """After a crash, `last_registers` show whether the frame's thread was left in a call."""
        if frame and may_call:
            await self.registers(frame.tid)
        try:
            yield
        finally:
            if not self.has_crashed:
                for tid in list(self._registers) if may_call or not frame else [frame.tid]:
                    self._registers.pop(tid, None)

    @abc.abstractmethod
    def interrupt_evaluation(self) -> None:
        """Makes an `evaluate` or a `command` that is stuck in a call fail."""

    async def assign(self, frame: FrameRef, reference: int, name: str, text: str) -> Value:
        """Sets a child of a value, or with reference 0 a variable of the frame."""
        place = attrs.astuple(frame)
        async with self._changing_registers(frame):
            return Value(**await self._ask("assign", frame=place, reference=reference, name=name, text=text))

    async def complete(self, frame: FrameRef, text: str) -> list[str]:
        """The names that the last word of an expression may become."""
        return list(await self._ask("complete", frame=attrs.astuple(frame), text=text))

    async def value_at(
        self, tid: int, library: Library, type_name: str, address: int, hexadecimal: bool = False
    ) -> Value | None:
        """The struct at an address, as its dynamic type. None if the library does not describe the type."""
        found = await self._ask(
            "value_at",
            tid=tid,
            code=library.inner_address,
            name=type_name,
            address=address,
            hexadecimal=hexadecimal,
        )
        return Value(**found) if found else None

    async def returned(
        self, tid: int, function: int, pointer: int | None, hexadecimal: bool = False
    ) -> Value | None:
        """For a thread that has just come back from the function around an address. None for void.

        `pointer` is from `arch.results`.
        """
        found = await self._ask(
            "returned", tid=tid, function=function, pointer=pointer, hexadecimal=hexadecimal
        )
        return Value(**found) if found else None

    async def pointed_types(self, functions: Sequence[int]) -> list[tuple[str, int]]:
        """The name and size of each struct that the arguments and outermost variables there point to."""
        return [(name, size) for name, size in await self._ask("pointed_types", functions=functions)]

    async def write_memory(self, address: int, data: bytes) -> None:
        """Keeps what the debugger has cached of it true."""
        await self._ask("write_memory", address=address, data=data.hex())

    async def forget(self) -> None:
        await self._ask("forget")

    @abc.abstractmethod
    async def command(self, text: str, frame: FrameRef | None) -> str:
        """Runs one command that the user wrote for this debugger. Refuses those that would resume."""
