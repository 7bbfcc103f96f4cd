"""Runs inside gdb, on its own Python: the MI command `-dap OPERATION JSON` of `native.debugger`."""

from __future__ import annotations

import contextlib
import errno
import faulthandler
import json
import os
import re
import signal
from collections.abc import Iterator
from typing import Any

import gdb

from dap_proxy.arch import cpu
from dap_proxy.native.inside import lowering, table
from dap_proxy.native.inside.datum import Failure
from dap_proxy.native.signals import STOP_SIGNALS

from . import address_index, exit_hook, pinned, scope, unwinder, values
from .values import as_c

_ACCESS = {"read": gdb.WP_READ, "write": gdb.WP_WRITE, "readWrite": gdb.WP_ACCESS}
_values = table.Table()
_threads: dict[int, gdb.InferiorThread] = {}
_breakpoints: dict[int, gdb.Breakpoint] = {}
# Files that gdb keeps after an unload, since it does not know them as libraries: by start, the end and an
# address inside.
_added: dict[int, tuple[int, int]] = {}


def _run(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def _raw(ask: Any, *arguments: Any) -> Any:
    """A file name may be any bytes, but gdb decodes it strictly."""
    try:
        return ask(*arguments)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")


@contextlib.contextmanager
def _switched(name: str, value: str) -> Iterator[None]:
    """gdb 12's `with_parameter` cannot restore a setting that is on or off."""
    old = "on" if gdb.parameter(name) else "off"
    _run(f"set {name} {value}")
    try:
        yield
    finally:
        _run(f"set {name} {old}")


def _announce(event: Any) -> None:
    """MI names a new thread by gdb's number only."""
    thread = event.inferior_thread
    tid = thread.ptid[1] or thread.ptid[0]
    _threads[tid] = thread
    os.write(1, f'=dap-thread,id="{thread.global_num}",tid="{tid}"\n'.encode())


def _announce_call(event: Any) -> None:
    is_starting = isinstance(event, gdb.InferiorCallPreEvent)
    os.write(1, f'=dap-call,running="{is_starting:d}",tid="{event.ptid[1]}"\n'.encode())


def _thread(tid: int) -> gdb.InferiorThread:
    if tid not in _threads or not _threads[tid].is_valid():
        _threads.clear()
        _threads.update((thread.ptid[1], thread) for thread in gdb.selected_inferior().threads())
    if tid not in _threads:
        raise gdb.GdbError(f"Thread {tid} has ended.")
    return _threads[tid]


def _select(place: list[int]) -> gdb.Frame:
    tid, sp, shares_sp, depth = place
    _thread(tid).switch()
    frame: gdb.Frame | None = gdb.newest_frame()
    chain = []
    while frame is not None:
        chain.append(frame)
        if frame.type() != gdb.INLINE_FRAME:
            if frame.type() != gdb.TAILCALL_FRAME and int(frame.read_register(cpu.SP)) == sp:
                if not shares_sp:
                    frame = chain[max(len(chain) - 1 - depth, 0)]
                    frame.select()
                    return frame
                shares_sp = False
            chain = []
        frame = frame.older()
    raise gdb.GdbError("That frame has returned, or gdb cannot unwind as far.")


def _private_name(path: str) -> str:
    """A name for a file that needs no quoting."""
    return f"/proc/{os.getpid()}/fd/{os.open(path, os.O_RDONLY)}"


def _catch_up() -> None:
    """Reads the loader's list of libraries, and the symbols of none."""
    _run("sharedlibrary ^$")


class _ExecWatch:
    """Before gdb reports an exec, it would write the old program's breakpoints into the new one."""

    def __init__(self) -> None:
        self._path = f"/proc/{gdb.selected_inferior().pid}/mem"
        self._memory = os.open(self._path, os.O_RDONLY)

    def __call__(self, event: Any) -> None:
        # Address 0 cannot be read, but the file of a program that is gone is empty.
        with contextlib.suppress(OSError):
            os.pread(self._memory, 1, 0)
            for breakpoint in gdb.breakpoints():
                if breakpoint.number in _breakpoints:
                    _breakpoints.pop(breakpoint.number).delete()
            memory, self._memory = self._memory, os.open(self._path, os.O_RDONLY)
            os.close(memory)


class Operations:
    debug_folders = ""

    def attaching(self, journal_module: str, journal: str, alarm: str) -> None:
        """gdb always reads the C library, and would spend 0.1 s on its separate debug file."""
        Operations.debug_folders = str(gdb.parameter("debug-file-directory"))
        gdb.set_parameter("debug-file-directory", "/dev/null")
        # gdb 14 has added this. See `follow_libraries`.
        with contextlib.suppress(gdb.error):
            _run("maint ignore-probes rtld")
        exit_hook.prepare(self, journal_module, journal)
        faulthandler.enable(os.open(alarm, os.O_WRONLY), all_threads=False)

    def attached(self, ignored_signals: list[str]) -> list[int]:
        """Gives a catchpoint for each signal, at which the proxy restarts a system call that it broke off."""
        gdb.set_parameter("debug-file-directory", self.debug_folders)
        _run("catch exec")
        gdb.events.clear_objfiles.connect(_ExecWatch())
        numbers = []
        for name in ignored_signals:
            _run(f"catch signal {name}")
            with as_c():
                _run(f"condition $bpnum ${cpu.RESULT} == -{errno.EINTR}")
                numbers.append(int(gdb.parse_and_eval("$bpnum")))
        return numbers

    def open_core(self, program: str, core: str, search_path: list[str]) -> None:
        if search_path and not any("\n" in folder for folder in search_path):
            _run("set solib-search-path " + ":".join(search_path))
        _run("exec-file " + _private_name(program))
        _run("core-file " + _private_name(core))

    def registers(self, tid: int) -> dict[str, int]:
        _thread(tid).switch()
        frame = gdb.newest_frame()
        return {name: int(frame.read_register(name)) % 2**64 for name in (*cpu.REGISTERS, cpu.FLAGS)}

    def has_trapped(self, tid: int) -> bool:
        """Whether the thread's last signal came from a trap instruction."""
        _thread(tid).switch()
        with as_c():
            info = gdb.parse_and_eval("$_siginfo")
        is_trap = (int(info["si_signo"]), int(info["si_code"])) == (signal.SIGTRAP, cpu.TRAP_CODE)
        # At a breakpoint of its own, gdb has moved the pc back.
        pc = f"*{gdb.newest_frame().pc():#x}"
        return is_trap and not any(each.is_valid() and each.location == pc for each in _breakpoints.values())

    def signal_details(self, tid: int) -> tuple[int, int]:
        _thread(tid).switch()
        details = gdb.parse_and_eval("$_siginfo")
        return int(details["si_code"]), int(details["_sifields"]["_sigfault"]["si_addr"])

    def set_registers(self, tid: int, values: dict[str, int]) -> None:
        _thread(tid).switch()
        with as_c():
            for name, value in values.items():
                gdb.newest_frame().select()
                gdb.parse_and_eval(f"${name} = {value:#x}")

    def insert(self, address: int, condition: str, tid: int) -> int:
        with as_c():
            breakpoint = gdb.Breakpoint(f"*{address:#x}")
        try:
            if condition:
                breakpoint.condition = condition
            if tid:
                breakpoint.thread = _thread(tid).global_num
        except BaseException:
            breakpoint.delete()
            raise
        _breakpoints[breakpoint.number] = breakpoint
        # A hit may be read before the proxy's task has taken up the reply.
        os.write(1, f'=dap-breakpoint,number="{breakpoint.number}"\n'.encode())
        return breakpoint.number

    def lower(self, frame: list[int], text: str, frame_bases: list[list[int]]) -> Any:
        selected = _select(frame)
        return lowering.lower(text, scope.Scope(selected), frame_bases) if values.is_c_family() else None

    def watch(self, address: int, size: int, access: str) -> int:
        # Inserting it at once shows whether a debug register is free.
        with as_c(), _switched("breakpoint always-inserted", "on"):
            watch = gdb.Breakpoint(f"*(char(*)[{size}]){address:#x}", gdb.BP_WATCHPOINT, _ACCESS[access])
        if watch.type == gdb.BP_WATCHPOINT:
            watch.delete()
            raise gdb.GdbError("The processor cannot watch that much memory.")
        _breakpoints[watch.number] = watch
        return watch.number

    def remove(self, handle: int) -> None:
        breakpoint = _breakpoints.pop(handle, None)
        if breakpoint is not None and breakpoint.is_valid():
            breakpoint.delete()

    def follow_libraries(self, change_hook: int) -> None:
        """At each load gdb would go through all libraries again, so it loses its breakpoint in the loader.

        One that stops at the loader's probes instead keeps those, since it then never reads the list anew.
        """
        _catch_up()
        for number, address in re.findall(r"(-\d+) +shlib events.*?(0x\w+)", _run("maint info breakpoints")):
            if int(address, 16) == change_hook:
                gdb.set_convenience_variable("dap_number", int(number))
                _run("delete $dap_number")

    def load_symbols(self, path: str, address: int, bias: int, span: list[int], is_program: bool) -> None:
        if is_program:
            if not any(
                each.filename == gdb.selected_inferior().progspace.filename for each in gdb.objfiles()
            ):
                _run("symbol-file " + _private_name(path))
            return
        for start, (stop, inside) in list(_added.items()):
            if start < span[1] and span[0] < stop:
                del _added[start]
                _run(f"remove-symbol-file -a {inside:#x}")
        if not _raw(gdb.solib_name, address):
            _catch_up()
        name = _raw(gdb.solib_name, address)
        if name and os.path.exists(name) and os.path.exists(path) and os.path.samefile(name, path):
            _run("sharedlibrary ^" + re.sub(r"[^\w/-]+", ".*", name, flags=re.ASCII) + "$")
        elif os.path.exists(path):
            self.load_again(path, bias)
            _added[span[0]] = span[1], address

    def load_with_index(self, build_id: str, index: str, unit: int, **whereabouts: Any) -> None:
        """`unit` is an address in the library's only unit, which is then read at once, or 0."""
        with address_index.loading(build_id, bytes.fromhex(index), is_partial=not unit):
            self.load_symbols(**whereabouts, is_program=False)
        if unit:
            gdb.block_for_pc(unit)

    generated_code = staticmethod(unwinder.add)

    def version(self) -> int:
        return int(re.findall(r"\d+(?=\.\d)", gdb.VERSION)[0])

    def load_again(self, path: str, bias: int) -> None:
        """Unloading the indexed copy would lose track of breakpoints. So gdb reads the file a second time."""
        _run("maint set bfd-sharing off")
        _run(f"add-symbol-file {_private_name(path)} -o {bias:#x}")

    def describe(self, addresses: list[int]) -> list[list[tuple[str, str, int]]]:
        return [self._chain(address) for address in addresses]

    @staticmethod
    def _chain(address: int) -> list[tuple[str, str, int]]:
        position = gdb.find_pc_line(address)
        if position.symtab is None:
            return []
        chain, file, line = [], _raw(position.symtab.fullname), position.line
        offset = re.search(r" \+ (\d+) in section ", _run(f"info symbol {address:#x}"))
        start, length = address - (int(offset[1]) if offset else 0), 0
        block: gdb.Block | None = gdb.block_for_pc(address)
        while block is not None and not block.is_static:
            function = block.function
            if function is not None:
                chain.append((function.print_name, file, line))
                # An inlined function's symbol stands where it is called.
                file, line = _raw(function.symtab.fullname), function.line
                if start in (block.start, int(function.value().address or 0)):
                    length = len(chain)
            block = block.superblock
        # Beyond the machine's function come those that a lambda or a local class is declared in.
        return chain[: length or None] or [("", file, line)]

    def disassemble(self, address: int, count: int) -> list[tuple[int, int, str]]:
        found: Any = gdb.selected_inferior().architecture().disassemble(address, count=count)
        return [(each["addr"], each["length"], each["asm"]) for each in found]

    def write_memory(self, address: int, data: str) -> None:
        gdb.selected_inferior().write_memory(address, bytes.fromhex(data))

    def locals(self, frame: list[int], only: list[str] | None, hexadecimal: bool) -> list[table.Record]:
        variables = values.variables(_select(frame))
        with values.as_cpp():
            return _values.locals(variables, only, hexadecimal)

    def statics(self, frame: list[int], names: list[str]) -> list[table.Record]:
        selected = _select(frame)
        found = [(name, values.static(selected, name)) for name in names]
        with values.as_cpp():
            return [_values.describe(name, value, name) for name, value in found if value]

    def children(self, reference: int, start: int, count: int, hexadecimal: bool) -> list[table.Record]:
        with values.as_cpp():
            return _values.children(reference, start, count, hexadecimal)

    def child(self, reference: int, name: str) -> table.Record | None:
        with values.as_cpp():
            return _values.child(reference, name)

    def entries(self, reference: int, count: int) -> list[list[table.Record]]:
        with values.as_cpp():
            return _values.entries(reference, count)

    def evaluate(self, frame: list[int], text: str, may_call: bool, **style: Any) -> table.Record:
        _select(frame)
        value = values.Value(self._evaluate(text, may_call))
        with values.as_cpp():
            return _values.evaluation(text, value, **style)

    @staticmethod
    def _evaluate(text: str, may_call: bool) -> gdb.Value:
        if not may_call:
            with _switched("may-call-functions", "off"):
                return gdb.parse_and_eval(text)
        enabled = [each for each in gdb.breakpoints() if each.enabled]
        for breakpoint in enabled:
            breakpoint.enabled = False
        try:
            return gdb.parse_and_eval(text)
        finally:
            for breakpoint in enabled:
                breakpoint.enabled = True

    def assign(self, frame: list[int], reference: int, name: str, text: str) -> table.Record:
        variables = values.variables(_select(frame))
        source = values.Value(self._evaluate(text, False))
        with values.as_cpp():
            return _values.assign(variables, reference, name, source)

    def complete(self, frame: list[int], text: str) -> list[str]:
        variables = values.variables(_select(frame))
        return table.complete(text, variables, lambda owner: values.Value(self._evaluate(owner, False)))

    def value_at(self, tid: int, code: int, name: str, address: int, hexadecimal: bool) -> Any:
        _thread(tid).switch()
        value = values.value_at(code, name, address)
        with values.as_cpp():
            return value and _values.describe(name, value, None, hexadecimal)

    def returned(
        self, tid: int, function: int, pointer: int | None, hexadecimal: bool
    ) -> table.Record | None:
        _thread(tid).switch()
        gdb.newest_frame().select()
        with values.as_cpp():
            value = values.returned(function, pointer)
            return _values.describe("", value, None, hexadecimal) if value else None

    def pointed_types(self, functions: list[int]) -> list[tuple[str, int]]:
        return [found for function in functions for found in values.pointed_types(function)]

    def forget(self) -> None:
        _values.forget()
        unwinder.know([])

    pass_over = staticmethod(unwinder.know)
    pinned_settings = staticmethod(pinned.state)
    restore_settings = staticmethod(pinned.restore)

    def select(self, frame: list[int] | None) -> None:
        """Before a command of the user's."""
        if frame:
            _select(frame)


class Command(gdb.MICommand):
    def invoke(self, arguments: list[str]) -> dict[str, object]:
        try:
            return {"json": json.dumps(getattr(Operations(), arguments[0])(**json.loads(arguments[1])))}
        except (gdb.error, Failure, RuntimeError, ValueError, LookupError) as error:
            raise gdb.GdbError(str(error) or type(error).__name__) from error


Command("-dap")
# On gdb's command line each of these would print its table.
_run("handle all nostop noprint pass")
_run("handle SIGINT nostop noprint pass")
_run(f"handle {' '.join(each.name for each in STOP_SIGNALS)} stop print nopass")
values.load_printers()
gdb.events.new_thread.connect(_announce)
gdb.events.inferior_call.connect(_announce_call)
