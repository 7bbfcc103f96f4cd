"""Makes a filter for a native breakpoint that has been hit in vain, and counts the hits that it skips."""

import re
from collections.abc import Sequence
from typing import Any

from attrs import define

from dap_proxy.arch import cpu, detour, filter_code
from dap_proxy.arch.filters import Immovable
from dap_proxy.breakpoints.table import Breakpoint
from dap_proxy.errors import UserError
from dap_proxy.inspection import expressions
from dap_proxy.native.debugger import Ended
from dap_proxy.native.inside import words
from dap_proxy.process.libraries import JitObject, Library
from dap_proxy.symbols import cython
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.symbols.usercode import Kind
from dap_proxy.target.filter_memory import FilterMemory
from dap_proxy.target.filters import Filter
from dap_proxy.target.target import Target

_FOREVER = 2**62


def hits_to_skip(breakpoint: Breakpoint) -> int:
    """How many of the next hits certainly do not stop."""
    assert breakpoint.counts
    hits, count = breakpoint.hits, int(re.sub(r"\D", "", breakpoint.spec.hit_condition) or 0)
    candidates = (hits + 1, count, count + 1, hits + count - hits % (count or 1))
    return (
        min((each for each in candidates if each > hits and breakpoint.counts(each)), default=_FOREVER)
        - hits
        - 1
    )


@define
class _Skips:
    """The word that all filters of a breakpoint count down, and what it was last set to."""

    address: int
    granted: int = 0


class Filtering:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._memory = FilterMemory(target.live, target.calls, target.native.journal)
        self._skips: dict[Breakpoint, _Skips] = {}

    # Making a filter

    async def make(self, breakpoint: Breakpoint, tid: int, frame: NativeFrame) -> Filter | None:
        """For the site that a thread stands at. None if the debugger has to go on testing there."""
        target, library, site = self._target, frame.machine.library, frame.machine.pc
        # The agent's own work passes breakpoints in the runtime, and a JIT compiler may free its code.
        if not library or isinstance(library, JitObject) or kind_of(library) is not Kind.THIRD_PARTY:
            return None
        try:
            condition = await self._condition(breakpoint.spec.condition, tid, frame)
            # A displaced call would not match a shadow stack.
            if condition is None or target.live.has_shadow_stack(tid):
                return None
            way = detour.Detour.at(
                site, library.function_parts(site), lambda at, size: self._read(library, at, size)
            )
            switch = await self._memory.switch(tid)
            if breakpoint.spec.hit_condition.strip() and breakpoint not in self._skips:
                self._skips[breakpoint] = _Skips(await self._memory.new_word(tid))
            skips = self._skips[breakpoint].address if breakpoint in self._skips else 0
            room = await self._memory.code_near(tid, site, detour.REACH)
            code = filter_code.FilterCode(room.start, way, condition, switch, skips)
            self._memory.take(room, code.code)
        except Ended:
            raise
        except (UserError, Immovable):
            return None
        original = self._read(library, site, detour.JUMP_BYTES)
        return Filter(target.live, code, way.span, detour.jump(site, code.entry), original)

    def _read(self, library: Library, address: int, size: int) -> bytes:
        """The file has the code without breakpoints, but not the addresses in its tables."""
        if any(address in span for span in library.code):
            return library.elf.read_loaded(address - library.bias, size)
        return self._target.process.read_some(address, size) if address in library.span else b""

    async def _condition(self, text: str, tid: int, frame: NativeFrame) -> Sequence[Any] | None:
        target, machine = self._target, frame.machine
        if not text:
            return words.constant(1)
        is_c = frame.location and not frame.location.path.endswith((*cython.SUFFIXES, ".py"))
        if not (is_c and frame.place and machine.library) or expressions.after_prefix(text) is not None:
            return None
        row, bases = machine.library.unwind.row(machine.pc - machine.library.bias), []
        if row and isinstance(name := row.cfa.base, str) and not row.cfa.is_address:
            # gcc defines the frame base as the CFA, and clang as the register that the CFA is counted from.
            number = cpu.REGISTERS.index(name)
            bases = [[machine.registers[name] + offset, number, offset] for offset in (row.cfa.offset, 0)]
        return await target.native.lower(await expressions.prepare(target, tid, frame), text, bases)

    # Hit counts

    async def collect(self, breakpoint: Breakpoint) -> None:
        """Adds the skipped hits to the breakpoint's. None is skipped from then on, until `grant`."""
        skips = self._skips.get(breakpoint)
        if skips and skips.granted:
            await self._target.threads.halt()
            breakpoint.hits += skips.granted - max(
                self._target.process.integer(skips.address, signed=True), 0
            )
            self._set(skips, 0)

    async def grant(self, breakpoint: Breakpoint) -> None:
        if breakpoint in self._skips and (count := hits_to_skip(breakpoint)):
            await self._target.threads.halt()
            self._set(self._skips[breakpoint], count)

    def _set(self, skips: _Skips, count: int) -> None:
        self._target.live.write(skips.address, count.to_bytes(8, "little"))
        skips.granted = count
