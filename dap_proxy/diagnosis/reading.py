"""From a process's memory to the records of its threads. This halts nothing and runs nothing."""

import functools
import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from dap_proxy.agent.rules import PythonRule
from dap_proxy.binary.names import qualified
from dap_proxy.cpython import interpreter as cpython
from dap_proxy.diagnosis.records import Frame, Origin, Process, State, Thread, Wait
from dap_proxy.process import process as memory
from dap_proxy.process import procfs
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.process.libraries import Libraries, Library
from dap_proxy.process.live import SyscallState
from dap_proxy.symbols import usercode
from dap_proxy.symbols.frames import NativeFrame, PythonFrame, merge
from dap_proxy.symbols.sources import Location
from dap_proxy.symbols.usercode import Kind

_MOST_FRAMES = 2000
_MOST_LOCALS = 30
_MY_CODE = PythonRule(just_my_code=True)
_LONGEST_VALUE = 200
# A larger line table takes seconds to index.
_MOST_LINE_BYTES = 16 << 20
_MOST_VARIABLES = 1 << 14
TEST_VARIABLE = "PYTEST_CURRENT_TEST"
_TEST_ENTRY = f"{TEST_VARIABLE}=".encode()
_DEFINITIONS = ("module", "function", "builtin_function_or_method", "type")
_STANDARD_LIBRARY = re.compile(r"^<frozen |/lib(64)?/python3\.\d+t?/(?!(site|dist)-packages/)")
_ORIGINS = {
    Kind.USER: Origin.USER,
    Kind.THIRD_PARTY: Origin.LIBRARY,
    Kind.GLUE: Origin.GLUE,
    Kind.SYSTEM: Origin.SYSTEM,
    Kind.INTERPRETER: Origin.PYTHON,
}
_is_here = functools.cache(os.path.isfile)


class Capture(NamedTuple):
    """What has to be read while a thread stands still."""

    machine: Sequence[MachineFrame]
    python: Sequence[cpython.Frame]
    # By the address of the Python frame.
    locals: dict[int, tuple[tuple[str, str], ...]]
    call: SyscallState | None

    @property
    def is_whole(self) -> bool:
        return bool(self.machine and self.machine[-1].cfa)


@functools.lru_cache(maxsize=1 << 14)
def _describe(file: Library, address: int) -> tuple[Frame, Kind]:
    """A machine frame, by the library's own tables. Ranks share the answer, since they share the file."""
    kind, symbol = usercode.library_kind(file.path, file.exported), file.name_at(address)
    has_lines = kind is Kind.THIRD_PARTY and 0 < file.lines.size <= _MOST_LINE_BYTES
    function = file.function(address) if has_lines else None
    rows = file.rows(range(function.start, address + 1)) if function else []
    # Without a debugger there are no frames for inlined calls, and a header's line would mislead.
    row = rows[-1] if rows and not usercode.is_library_source(rows[-1].file) else None
    own = rows[0].file if rows else ""
    is_user = _is_here(own) and not usercode.is_library_source(own)
    kind = usercode.native_kind(
        kind, symbol, own, is_user, ".so" not in file.name and bool(file.exported("PyEval_EvalCode"))
    )
    name = qualified(symbol, False).partition("@")[0] if symbol else f"+{address - file.bias:#x}"
    place = (os.path.normpath(row.file), row.line) if row else ("", 0)
    return Frame(name, _ORIGINS[kind], file.name, *place), kind


def describe(machine: MachineFrame) -> tuple[Frame, Kind]:
    if library := machine.library:
        first = library.original
        return _describe(first, machine.lookup_pc - library.bias + first.bias)
    return Frame(f"{machine.pc:#x}", Origin.GLUE, "?"), Kind.GLUE


@functools.cache
def _python_origin(file: str) -> Origin:
    if usercode.python_kind(file, _MY_CODE) is Kind.USER:
        return Origin.USER
    return Origin.PYTHON if _STANDARD_LIBRARY.search(file) else Origin.LIBRARY


def thread_object(interpreter: cpython.Interpreter, frames: Sequence[cpython.Frame]) -> dict[str, int]:
    """The attributes of the `threading.Thread`, which is `self` in a thread's oldest frames."""
    for frame in frames[:-4:-1]:
        if frame.name == "_bootstrap" and (thread := dict(interpreter.locals(frame)).get("self")):
            return interpreter.objects.attributes(thread)
    return {}


class Reader:
    """Good for one look at one process."""

    def __init__(
        self,
        process: memory.Process,
        libraries: Libraries,
        interpreter: cpython.Interpreter | None,
        with_locals: bool = False,
    ) -> None:
        self.process = process
        self.libraries = libraries
        self.interpreter = interpreter
        self._with_locals = with_locals
        self.states: dict[int, list[cpython.ThreadState]] = {}
        for state in interpreter.threads() if interpreter else ():
            self.states.setdefault(state.tid, []).append(state)

    def gil_holder(self) -> int | None:
        holder = self.interpreter and self.interpreter.gil_holder()
        return holder.tid if holder and holder.tid else None

    def attached(self) -> tuple[int, ...]:
        """Empty where a GIL decides that."""
        interpreter = self.interpreter
        return (
            tuple(it.tid for it in interpreter.attached())
            if interpreter and not interpreter.has_gil()
            else ()
        )

    def python_frames(self, tid: int) -> list[cpython.Frame]:
        interpreter = self.interpreter
        states = self.states.get(tid, ())
        return [frame for state in states for frame in interpreter.frames(state)] if interpreter else []

    def capture(self, tid: int, registers: dict[str, int], call: SyscallState | None) -> Capture:
        unwound = backtrace(self.process, self.libraries, registers, infers_frame_pointer=True)
        machine, python = list(itertools.islice(unwound, _MOST_FRAMES)), self.python_frames(tid)
        wanted = (
            each for each in python if self._with_locals and _python_origin(each.filename) is Origin.USER
        )
        variables = {each.address: self._locals(each) for each in itertools.islice(wanted, _MOST_FRAMES)}
        return Capture(machine, python, variables, call)

    def _locals(self, frame: cpython.Frame) -> tuple[tuple[str, str], ...]:
        assert self.interpreter
        describe, is_module = self.interpreter.objects.describe, frame.name == "<module>"
        values = ((name, describe(value)) for name, value in self.interpreter.locals(frame))
        shown = (
            (name, value.text if len(value.text) <= _LONGEST_VALUE else value.text[:_LONGEST_VALUE] + "...")
            for name, value in values
            if not (is_module and (name.startswith("__") or value.type_name in _DEFINITIONS))
        )
        return tuple(itertools.islice(shown, _MOST_LOCALS))

    def _name(self, tid: int, capture: Capture) -> str:
        interpreter = self.interpreter
        if interpreter and tid == self.process.pid:
            return "MainThread"
        if interpreter and (name := thread_object(interpreter, capture.python).get("_name")):
            return interpreter.objects.describe(name).text[1:-1]
        return self.process.thread_name(tid)

    def thread(self, tid: int, capture: Capture, state: State, wait: Wait | None) -> Thread:
        records: dict[object, Frame] = {}
        native, python = [], []
        for machine in capture.machine:
            record, kind = describe(machine)
            native.append(NativeFrame(record.function, None, kind, machine))
            records[native[-1]] = record
        for raw in capture.python:
            kind = usercode.python_kind(raw.filename, _MY_CODE)
            python.append(PythonFrame(raw.name, Location(raw.filename, raw.line), kind, (0, 0, 0), raw))

        def record_of(frame: object, name: str) -> Frame:
            if isinstance(frame, PythonFrame) and (raw := frame.raw):
                origin = _python_origin(raw.filename)
                # The merge knows multiprocessing's command for what it is, though it has no file.
                origin = Origin.PYTHON if origin is Origin.USER and frame.kind is Kind.GLUE else origin
                return Frame(name, origin, "", raw.filename, raw.line, capture.locals.get(raw.address, ()))
            return records.get(frame) or Frame(name, Origin.LIBRARY)

        frames = tuple(record_of(each, each.name) for each in merge(native, python, True, True))
        return Thread(tid, self._name(tid, capture), state, frames, tuple(records.values()), wait)

    def record(self, threads: Sequence[Thread]) -> Process:
        interpreter = self.interpreter
        return Process(
            self.process.pid,
            tuple(threads),
            is_python=bool(interpreter),
            gil_holder=self.gil_holder(),
            lacks_gil=bool(interpreter and not interpreter.has_gil()),
            attached=self.attached(),
            is_collecting=bool(interpreter and interpreter.collecting()),
            is_finalizing=bool(interpreter and interpreter.finalizing()),
            has_subinterpreters=bool(interpreter and interpreter.count() > 1),
            test=self.test() if any("/_pytest/" in it.file for each in threads for it in each.frames) else "",
        )

    def test(self) -> str:
        """pytest keeps the test's id and phase in the environment, which /proc has only as it began."""
        read = self.process.read_some
        table = int.from_bytes(read(self.libraries.exported("__environ") or 0, 8), "little")
        entries = read(table, 8 * _MOST_VARIABLES)
        for entry in itertools.takewhile(bool, memoryview(entries[: len(entries) & -8]).cast("Q")):
            if read(entry, len(_TEST_ENTRY)) == _TEST_ENTRY:
                text = self.process.c_string(entry)
                # One that it has inherited names the test of another pytest.
                if text not in procfs.read(f"{self.process.pid}/environ").split(b"\0"):
                    return text.removeprefix(_TEST_ENTRY).decode(errors="replace").removesuffix(" (call)")
        return ""
