"""Breakpoints in the C++ runtime: to stop where an exception is thrown, and to record that place."""

import re
from collections.abc import Awaitable, Callable

import anyio

from dap_proxy.arch import cpu
from dap_proxy.breakpoints.table import PYTHON_FILTERS, BreakpointTable
from dap_proxy.exceptions import cxx
from dap_proxy.exceptions.crashes import SANITIZER_HOOK
from dap_proxy.exceptions.origins import BURST_SECONDS, MOST_THROWS, REST_SECONDS, Origins, Throw
from dap_proxy.process.libraries import Library
from dap_proxy.process.live import LiveProcess
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

_FILTER = "cpp_throw"
_THROW, _CAUGHT = "__cxa_throw", "_Unwind_DeleteException"
# What any C++ code imports from the runtime that has the function.
_IMPORTED_WITH = {_THROW: b"__gxx_personality_v0\0", _CAUGHT: b"_Unwind_Resume\0"}
_GLUE_TYPE = re.compile(
    r"(pybind11|nanobind|boost::python|swig|Swig)::|(torch::)?python_error$|.*EnvErrorAlreadySet"
)

_Wanted = tuple[Library, str, Callable[[int], Awaitable[Stop | None]]]


def _runtime_function(library: Library, name: str) -> int | None:
    # A sanitizer only wraps the runtime's functions, and would make each throw count twice.
    if library.exported(SANITIZER_HOOK) and kind_of(library) is Kind.SYSTEM:
        return None
    # A library that has the runtime linked in may keep it to itself. It then imports none of it.
    may_hide = (
        kind_of(library) not in (Kind.SYSTEM, Kind.INTERPRETER)
        and ".gcc_except_table" in library.elf.sections
    )
    if may_hide and not library.elf.mentions(".dynstr", _IMPORTED_WITH[name]):
        return library.defined(name)
    return library.exported(name)


class Throws:
    def __init__(self, target: Target, table: BreakpointTable) -> None:
        self._target = target
        self._table = table
        self.origins = Origins(target)
        self._hooks: dict[_Wanted, Hook | None] = {}
        self._has_rested = False
        self.rests_until: float | None = None
        if isinstance(target.process, LiveProcess):
            target.watchers.append(self._libraries_changed)

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        await self.update(None if gone else new)

    async def update(self, only: list[Library] | None = None) -> None:
        """`only` are the libraries that have come, if nothing else has changed."""
        target, filters = self._target, self._table.filters
        if not only and self.rests_until and anyio.current_time() >= self.rests_until:
            self.rests_until = None
        handlers: list[tuple[str, Callable[[int], Awaitable[Stop | None]]]] = []
        if filters.keys() & PYTHON_FILTERS and not self.rests_until:
            handlers += [(_THROW, self._record_throw), (_CAUGHT, self._record_catch)]
        else:
            self.origins.forget_throws()
        if _FILTER in filters:
            handlers.append((_THROW, self._stop))
        wanted = [(library, *handler) for library in only or target.libraries for handler in handlers]
        for key in () if only else self._hooks.keys() - wanted:
            if hook := self._hooks.pop(key):
                await target.sites.remove(hook)
        for key in wanted:
            if key not in self._hooks:
                library, name, on_hit = key
                address = _runtime_function(library, name)
                hook = Hook(address, on_hit, is_routine=on_hit != self._stop) if address else None
                self._hooks[key] = hook
                if hook:
                    await target.sites.add(hook)

    # Recording

    async def _record_throw(self, tid: int) -> None:
        await self.origins.on_throw(tid)
        await self._rest_if_overworked()

    async def _record_catch(self, tid: int) -> None:
        await self.origins.on_caught(tid)
        await self._rest_if_overworked()

    async def _rest_if_overworked(self) -> None:
        if not self.origins.is_overworked:
            return
        self.rests_until = anyio.current_time() + REST_SECONDS
        await self.update()
        if not self._has_rested:
            self._has_rested = True
            self._target.observer.say(
                f"The program has thrown {MOST_THROWS} C++ exceptions within {BURST_SECONDS} seconds. At "
                f"that rate, recording where they are thrown rests for {REST_SECONDS} seconds at a time, "
                "and a Python exception raised meanwhile shows no C++ origin.\n"
            )

    # Stopping

    async def _stop(self, tid: int) -> Stop | None:
        target, registers = self._target, await self._target.native.registers(tid)
        thrown, type_info = registers[cpu.ARGUMENTS[0]], registers[cpu.ARGUMENTS[1]]
        wanted = [name.strip() for name in self._table.filters[_FILTER].split(",") if name.strip()]
        if wanted and not any(
            f"::{base}".endswith(f"::{name.removeprefix('::')}")
            for base in cxx.bases(target.process, type_info)
            for name in wanted
        ):
            return None
        throw = await Throw.read(target, tid)
        frames = await throw.frames(target)
        is_glues_own = _GLUE_TYPE.match(throw.type) and not (frames and frames[0].kind is Kind.USER)
        if (
            is_glues_own
            or target.code.is_in_skipped_code(frames)
            or all(frame.kind is Kind.GLUE for frame in frames)
        ):
            return None
        message = await cxx.what(target, tid, thrown, type_info)
        details = {"typeName": throw.type, "message": message}
        info = {"exceptionId": throw.type, "description": message, "breakMode": "always", "details": details}
        return Stop(StopReason.EXCEPTION, tid, exception=info)
