"""The operations of `native.debugger`, by name."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import signal
from collections.abc import Callable, Iterator
from typing import Any

import lldb

from dap_proxy.native.inside import lowering, syntax, table
from dap_proxy.native.inside.datum import Note

from . import expressions, frames, layouts, lookup, pinned, sanitizers, scope, symbols, values
from .breakpoints import Breakpoints
from .deferred_modules import DeferredModules
from .frames import Failure, Lost, check
from .threads import Threads

# Matches a command once lldb has spelled out its aliases and abbreviations.
_RESUMES = re.compile(
    r"(process (continue|launch|attach|connect|detach|kill|signal|interrupt)|target (create|delete|select)"
    r"|thread (step-\S+|continue|until|jump|return)"
    r"|_regexp-(jump|attach|step)|gdb-remote|kdp-remote|gui|quit)(\s|$)"
)


class Operations:
    def __init__(self, debugger: lldb.SBDebugger, send: Callable[[dict[str, Any]], None]) -> None:
        self._debugger = debugger
        self._target = debugger.CreateTarget("")
        self._breakpoints = Breakpoints(self._target)
        self._deferred = DeferredModules(self._target)
        self.threads = Threads(debugger, send, self._deferred.defer_new)
        self._evaluator = expressions.Evaluator(self._target, self.threads.calling)
        self._values = table.Table()

    def perform(self, operation: str, arguments: dict[str, Any]) -> Any:
        if operation != "forget":
            self.threads.stand_still()
        return getattr(self, operation)(**arguments)

    def _thread(self, tid: int) -> lldb.SBThread:
        thread = self._target.GetProcess().GetThreadByID(tid)
        if not thread.IsValid():
            raise Failure(f"Thread {tid} has ended.")
        return thread

    @contextlib.contextmanager
    def _frame(self, place: list[Any]) -> Iterator[tuple[lldb.SBFrame, bool]]:
        """The frame, and whether calls can be made from it.

        Before version 21, lldb cannot unwind a function that gcc has split into a hot and a cold part.
        """
        tid, sp, shares_sp, depth, *unwound = place
        self._deferred.restore()
        thread = self._thread(tid)
        frame = frames.find(thread, sp, shares_sp, depth)
        if frame:
            layouts.meet_definitions(self._target, frame.GetPCAddress())
        if frame and (
            not frames.is_split(frame.GetPCAddress()) or (unwound and frame.GetCFA() == unwound[1])
        ):
            yield frame, True
        elif not unwound:
            raise Lost
        else:
            with frames.posing(thread, unwound[0], unwound[1], depth) as frame, self._values.pinning():
                yield frame, False

    # Life cycle

    def attach(
        self, pid: int, stop_signals: list[int], journal: str, alarm: str, moved: dict[str, str]
    ) -> None:
        """`moved` has the true place of a container's loader, in which lldb sets a breakpoint by name."""
        # LLVM's own handler may take seconds over its report, and then return.
        for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT):
            signal.signal(number, signal.SIG_DFL)
        faulthandler.enable(os.open(alarm, os.O_WRONLY), all_threads=False)
        error = lldb.SBError()
        for name, path in moved.items():
            self._target.AppendImageSearchPath(name, path, error)
        with sanitizers.unsought(self._target):
            process = self._target.Attach(lldb.SBAttachInfo(pid), error)
        check(error)
        self._deferred.defer_new()
        self.threads.adopt(process, self._breakpoints, stop_signals, journal)

    def open_core(self, program: str, core: str, search_path: list[str]) -> None:
        error = lldb.SBError()
        self._target = self._debugger.CreateTarget(program, None, None, False, error)
        check(error)
        self._evaluator = expressions.Evaluator(self._target, self.threads.calling)
        folders = " ".join('"' + re.sub(r'["\\`$]', r"\\\g<0>", folder) + '"' for folder in search_path)
        if folders:
            lldb.SBDebugger.SetInternalVariable(
                "target.exec-search-paths", folders, self._debugger.GetInstanceName()
            )
        self._target.LoadCore(core, error)
        check(error)

    def detach(self) -> None:
        self.threads.detach()

    # Threads

    def run(self, **arguments: Any) -> None:
        try:
            self.threads.run(**arguments)
        except Failure:
            if not self.threads.notice_death():
                raise

    def halt(self) -> None:
        self.threads.halt()

    def step_instruction(self, tid: int) -> None:
        self.threads.step_instruction(tid)

    def registers(self, tid: int) -> dict[str, int]:
        return frames.registers(self._thread(tid))

    def signal_details(self, tid: int) -> tuple[int, int]:
        data, error = self._thread(tid).GetSiginfo().GetData(), lldb.SBError()
        details = data.GetSignedInt32(error, 8), data.GetUnsignedInt64(error, 16)
        check(error)
        return details

    def set_registers(self, tid: int, values: dict[str, int]) -> None:
        self.threads.moved(tid)
        frames.set_registers(self._thread(tid), values)

    # Breakpoints

    def insert(self, address: int, condition: str, tid: int) -> int:
        tree = condition and syntax.parse(condition)
        if condition and (not tree or any(syntax.names(tree))):
            self._deferred.restore()
        test = self._evaluator.condition(condition, address) if condition else None
        return self._breakpoints.insert(address, tid, test)

    def lower(self, frame: list[Any], text: str, frame_bases: list[list[int]]) -> Any:
        with self._frame(frame) as (selected, _):
            return lowering.lower(text, scope.Scope(self._debugger, selected), frame_bases)

    def watch(self, address: int, size: int, access: str) -> int:
        return self._breakpoints.watch(address, size, access)

    def remove(self, handle: int) -> None:
        self._breakpoints.remove(handle)

    # Debug information

    def load_symbols(self, path: str, address: int, bias: int, span: list[int], is_program: bool) -> None:
        """lldb reads a library's symbols when it first needs them, but may not have found the file."""
        self._deferred.restore([address])
        if symbols.ensure_module(self._target, path, address, bias):
            self._deferred.keep_new()
            self._breakpoints.renew(range(*span))

    def add_debug_file(self, path: str, address: int) -> None:
        symbols.add_debug_file(self._target, path, address)

    def _module_at(self, address: int) -> lldb.SBModule:
        self._deferred.restore([address])
        return self._target.ResolveLoadAddress(address).GetModule()

    def resolve_line(self, address: int, file: str, line: int) -> list[int]:
        module = self._module_at(address)
        return symbols.resolve_line(self._target, module, file, line) if module.IsValid() else []

    def resolve_function(self, address: int, name: str) -> list[int]:
        module = self._module_at(address)
        return symbols.resolve_function(self._target, module, name) if module.IsValid() else []

    def describe(self, addresses: list[int]) -> list[tuple[list[tuple[str, str, int]], bool]]:
        self._deferred.restore(addresses)
        return [
            (symbols.describe(self._target, each), symbols.starts_row(self._target, each))
            for each in addresses
        ]

    def disassemble(self, address: int, count: int) -> list[tuple[int, int, str]]:
        """lldb may have cached the code while a step's traps were in it."""
        setting, owner = "target.process.disable-memory-cache", self._debugger.GetInstanceName()
        lldb.SBDebugger.SetInternalVariable(setting, "true", owner)
        try:
            return symbols.disassemble(self._target, address, count)
        finally:
            lldb.SBDebugger.SetInternalVariable(setting, "false", owner)

    def write_memory(self, address: int, data: str) -> None:
        error = lldb.SBError()
        self._target.GetProcess().WriteMemory(address, bytes.fromhex(data), error)
        if error.Fail():
            raise Failure(f"The memory at {address:#x} cannot be written.")

    # Values

    def locals(self, frame: list[Any], only: list[str] | None, hexadecimal: bool) -> list[table.Record]:
        with self._frame(frame) as (selected, _):
            return self._values.locals(values.variables(selected), only, hexadecimal)

    def statics(self, frame: list[Any], names: list[str]) -> list[table.Record]:
        with self._frame(frame) as (selected, _):
            target, place = selected.GetThread().GetProcess().GetTarget(), selected.GetPCAddress()
            found = [(name, expressions.global_variables(target, place, name)) for name in names]
            return [
                self._values.describe(
                    name, values.made(each[0]) if len(each) == 1 else Note("<ambiguous>"), name
                )
                for name, each in found
                if each
            ]

    def children(self, reference: int, start: int, count: int, hexadecimal: bool) -> list[table.Record]:
        return self._values.children(reference, start, count, hexadecimal)

    def child(self, reference: int, name: str) -> table.Record | None:
        return self._values.child(reference, name)

    def entries(self, reference: int, count: int) -> list[list[table.Record]]:
        return self._values.entries(reference, count)

    def evaluate(self, frame: list[Any], text: str, may_call: bool, **style: Any) -> table.Record:
        with self._frame(frame) as (selected, can_call):
            value = self._evaluator.evaluate(selected, text, may_call and can_call)
            return self._values.evaluation(text, values.made(value), **style)

    def assign(self, frame: list[Any], reference: int, name: str, text: str) -> table.Record:
        with self._frame(frame) as (selected, is_real):
            variables = values.variables(selected)
            if not (is_real or reference) and name in variables and variables[name].read().address is None:
                raise Failure(f"{name} is not in memory, and cannot be set.")
            source = values.made(self._evaluator.evaluate(selected, text, False))
            return self._values.assign(variables, reference, name, source)

    def complete(self, frame: list[Any], text: str) -> list[str]:
        with self._frame(frame) as (selected, _):
            return table.complete(
                text,
                values.variables(selected),
                lambda owner: values.made(self._evaluator.evaluate(selected, owner, False)),
            )

    def value_at(self, tid: int, code: int, name: str, address: int, hexadecimal: bool) -> Any:
        self._deferred.restore()
        value = lookup.value_at(self._target, self._module_at(code), name, address)
        return None if value is None else self._values.describe(name, values.made(value), None, hexadecimal)

    def returned(
        self, tid: int, function: int, pointer: int | None, hexadecimal: bool
    ) -> table.Record | None:
        self._deferred.restore([function])
        callee = self._target.ResolveLoadAddress(function).GetFunction()
        value = values.returned(self._thread(tid).GetFrameAtIndex(0), callee, pointer)
        return self._values.describe("", value, None, hexadecimal) if value else None

    def pointed_types(self, functions: list[int]) -> list[tuple[str, int]]:
        self._deferred.restore(functions)
        return [found for function in functions for found in lookup.pointed_types(self._target, function)]

    def forget(self) -> None:
        self._values.forget()

    def command(self, text: str, frame: list[int] | None) -> str:
        self._deferred.restore()
        interpreter, result = self._debugger.GetCommandInterpreter(), lldb.SBCommandReturnObject()
        interpreter.ResolveCommand(text, result)
        if _RESUMES.match(result.GetOutput() or ""):
            raise Failure("The editor's buttons run the program. lldb's own commands for that are off.")
        process = self._target.GetProcess()
        note = ""
        if frame:
            thread = self._thread(frame[0])
            selected = frames.find(thread, frame[1], bool(frame[2]), frame[3])
            process.SetSelectedThread(thread)
            thread.SetSelectedFrame(selected.GetFrameID() if selected else 0)
            if not selected:
                note = "lldb cannot unwind as far as the selected frame. This is for the newest one.\n"
        result = lldb.SBCommandReturnObject()
        with self.threads.calling(process.GetSelectedThread().GetThreadID()):
            interpreter.HandleCommand(text, result)
        note += pinned.restore(self._debugger)
        if not result.Succeeded():
            raise Failure((result.GetError() or "The command failed.").removeprefix("error: ").strip())
        return note + (result.GetOutput() or "") + (result.GetError() or "")
