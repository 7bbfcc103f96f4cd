"""What the code that shows values may do with a stopped program.

It can read, ask the native debugger about values, and ask Python. It cannot halt or resume a thread: an
operation that needs its thread to stand still sees to that by itself.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs

from dap_proxy.arch import cpu, results
from dap_proxy.binary import names
from dap_proxy.control.runner import Runner
from dap_proxy.cpython.interpreter import Interpreter
from dap_proxy.cpython.reader import Reader
from dap_proxy.errors import UserError
from dap_proxy.inspection import declarations, expressions, teams
from dap_proxy.inspection.stacks import Stack
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import FrameRef, Value
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.frames import Frame, NativeFrame
from dap_proxy.target.events import Stop, StopReason

_MOST_ENTRIES = 10_000


def known_registers(frame: NativeFrame) -> dict[str, int]:
    """Of a frame that has made a call, only the registers that a call preserves are known."""
    is_innermost = frame.machine.lookup_pc == frame.machine.pc
    return {
        name: it for name, it in frame.machine.registers.items() if is_innermost or name in cpu.CALLEE_SAVED
    }


class Inspector:
    """Looks at the program from one of its threads."""

    def __init__(self, runner: Runner, tid: int, hit: Stop | None = None) -> None:
        """`hit` stands in for a stop while the condition or the message of a breakpoint is evaluated."""
        self._hit = hit
        self._runner = runner
        self._target = runner.target
        self.tid = tid
        self.memory = Reader(runner.target.process)
        self.libraries = runner.target.libraries

    @classmethod
    def at_hit(cls, runner: Runner, tid: int) -> "Inspector":
        return cls(runner, tid, Stop(StopReason.BREAKPOINT, tid))

    async def forget(self) -> None:
        """Lets go of what has been looked at during a hit, before the program can count references."""
        assert self._hit
        await self._runner.agent.forget_values(self._hit)
        await self._target.native.forget()

    @property
    def interpreter(self) -> Interpreter | None:
        return self._target.interpreter

    # Frames

    async def frames(self) -> list[Frame]:
        stack = await (Stack.read(self._target, self.tid) if self._hit else self._runner.stack(self.tid))
        return await stack.upto(None)

    async def machine_frames(self, count: int | None = None) -> list[MachineFrame]:
        """The newest ones, those of the interpreter included."""
        target = self._target
        await self._hold()
        registers = await target.native.registers(self.tid)
        return list(itertools.islice(backtrace(target.process, target.libraries, registers), count))

    async def leader(self) -> "tuple[Inspector, list[Frame]] | None":
        """The thread whose parallel region this one works in, and its frames that led to the region."""
        others = sorted(
            filter(self._target.process.has_thread, self._target.thread_states().keys() - {self.tid})
        )
        found = await teams.leader(
            self.tid, others, lambda tid: Inspector(self._runner, tid).machine_frames()
        )
        if found is None:
            return None
        other = Inspector(self._runner, found.tid, self._hit)
        return other, found.callers(await other.frames())

    async def _hold(self) -> None:
        await self._target.threads.halt([self.tid])

    # Native values

    async def variables(
        self, frame: NativeFrame, hexadecimal: bool = False, only: Sequence[str] | None = None
    ) -> list[Value]:
        return await expressions.variables(self._target, self.tid, frame, hexadecimal, only)

    async def statics(self, frame: NativeFrame, names: Sequence[str]) -> list[Value]:
        """Those of the names that mean a global or a static member of the frame's own library there."""
        if not names or frame.place is None:
            return []
        return await self._target.native.statics(
            await expressions.prepare(self._target, self.tid, frame), names
        )

    async def returned(self, frame: NativeFrame, hexadecimal: bool) -> Value | None:
        """What a call that a step has just left has returned to this frame, under that function's name."""
        stop = self._runner.stop
        if not (
            stop and stop.returned and stop.tid == self.tid and frame.machine.sp == stop.returned.machine.cfa
        ):
            return None
        name = f"(return) {stop.returned.name}"
        machine, library = frame.machine, frame.machine.library
        pointer: int | None = 0
        if library:
            caller, elf, bias = library.function(machine.lookup_pc) or range(0), library.elf, library.bias
            pointer = results.address(
                machine.registers, caller, lambda at, size: elf.read_loaded(at - bias, size)
            )
        try:
            function = stop.returned.machine.lookup_pc
            value = await self._target.native.returned(self.tid, function, pointer, hexadecimal)
        except Ended:
            raise
        except UserError as error:
            return Value(name, f"<{error}>")
        return value and attrs.evolve(value, name=name)

    def source(self, frame: NativeFrame) -> list[str]:
        """The lines of the frame's file."""
        return self._target.code.sources.text(frame.location.path) if frame.location else []

    def is_unset(self, frame: NativeFrame, value: Value) -> bool:
        """Whether the line that declares a variable has yet to run."""
        return bool(value.declared_at) and declarations.is_unset(value, frame, self.source(frame))

    async def evaluate(
        self, frame: NativeFrame, text: str, may_call: bool, hexadecimal: bool = False, is_whole: bool = False
    ) -> Value:
        return await expressions.evaluate(
            self._target, self.tid, frame, text, may_call, hexadecimal, is_whole
        )

    async def complete(self, frame: NativeFrame, text: str) -> list[str]:
        if expressions.is_cython(frame):
            return [each.name for each in await self.variables(frame)]
        place = await expressions.prepare(self._target, self.tid, frame)
        return await self._target.native.complete(place, text)

    async def children(self, value: Value, start: int, count: int, hexadecimal: bool = False) -> list[Value]:
        if not value.reference:
            return []
        await self._hold()
        found = await self._target.native.children(value.reference, start, count, hexadecimal)
        # The class may be only declared in the part of a huge library that has been read.
        if not found and value.length is None and value.layout and await self._load_type(value.layout[0]):
            return await self.children(value, start, count, hexadecimal)
        return found

    async def assign(self, frame: NativeFrame | None, owner: Value | None, name: str, text: str) -> Value:
        """Sets a child of `owner`, or else a variable of the frame. A [C++ view] has no frame."""
        self._target.must_be_live()
        place = frame or FrameRef(self.tid, *(await self.machine_frames(1))[0].position, 0)
        return await expressions.assign(
            self._target, self.tid, place, owner.reference if owner else 0, name, text
        )

    async def entries(self, value: Value) -> list[tuple[Value, Value]]:
        """The keys and the values of a map."""
        await self._hold()
        return await self._target.native.entries(value.reference, value.length or _MOST_ENTRIES)

    async def write(self, address: int, data: bytes) -> None:
        self._target.must_be_live()
        await self._hold()
        await self._target.native.write_memory(address, data)

    async def value_at(
        self, library: Library, type_name: str, address: int, hexadecimal: bool = False
    ) -> Value | None:
        """The struct at an address, as its dynamic type. None if the library does not describe the type."""
        await self.load(library)
        await self._hold()
        value = await self._target.native.value_at(self.tid, library, type_name, address, hexadecimal)
        if value is None and await self._load_type(type_name):
            return await self.value_at(library, type_name, address, hexadecimal)
        return value

    async def pointed_types(self, functions: Sequence[int]) -> list[tuple[str, int]]:
        """The name and size of each struct that the arguments and outermost variables there point to."""
        return await self._target.native.pointed_types(functions)

    async def load(self, library: Library) -> None:
        """Makes the native debugger read a library's debug information."""
        await self._target.code.load(library)

    async def _load_type(self, name: str) -> bool:
        return await self._target.code.load_name(names.words(name)[-1])

    # Python

    async def held_references(self, address: int) -> int:
        """How many references to an object exist only because the editor has looked at it."""
        return await self._runner.agent.held_references(address, self.tid, self._runner.stop)

    async def ask_python(self, operation: str, arguments: Json, seconds: float) -> Any:
        """Raises Unsafe where Python cannot run."""
        if self._hit:
            return await self._runner.agent.look(operation, arguments, self.tid, self._hit, seconds)
        return await self._runner.ask_python(operation, arguments, self.tid, seconds)
