"""Filters: generated code that tests a breakpoint's condition inside the program, in place of its site.

Only a filter's "no" is final. If it says yes, cannot tell or faults, the thread is put back at the site, as
if it had hit an ordinary breakpoint there. Filters are engaged only while the program runs and nothing else
wants their bytes, so stacks, steps, calls and forks never meet one.
"""

import signal
from collections.abc import Collection
from typing import TYPE_CHECKING

from attrs import define

from dap_proxy.arch import cpu
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.process.live import LiveProcess
from dap_proxy.target.threads import Threads

if TYPE_CHECKING:
    from dap_proxy.arch.filters import Code

_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)
# How much of each stack is searched for a signal handler that would return behind the jump.
_SEARCHED_STACK_BYTES = 64 << 10


@define(eq=False)
class Filter:
    process: LiveProcess
    code: "Code"
    # The bytes at the site that it takes, and what they are with it and without.
    span: range
    jump: bytes
    original: bytes


class Filters:
    """`Sites` engages and disengages them. `RunLoop` has their threads moved to and from the site."""

    def __init__(self, native: Debugger, threads: Threads) -> None:
        self._native = native
        self._threads = threads
        # A filter's code stays for good, since a signal handler may return into it at any time.
        self._known: list[Filter] = []
        # By the address of the site.
        self.engaged: dict[int, Filter] = {}
        # Threads that have had their hit, and stand on the jump of an engaged filter.
        self._standing: dict[int, Filter] = {}

    async def _pc(self, tid: int, process: LiveProcess) -> int:
        """The kernel answers sooner than the debugger. 0 for a thread that is ending."""
        place = process.halted_at(tid)
        if place and self._native.knows_registers(tid):
            return (await self._native.registers(tid))[cpu.PC]
        return place[1] if place else 0

    def overlapping(self, addresses: Collection[int]) -> list[Filter]:
        return [each for each in self.engaged.values() if any(at in addresses for at in each.span)]

    async def prepare(self, filter: Filter) -> bool:
        """Halts the program. False if a thread's place at the site is in doubt for the moment."""
        await self._threads.halt()
        if filter not in self._known:
            await self._native.insert(filter.code.trap)
            self._known.append(filter)
        process, site = filter.process, filter.span.start
        behind = [at.to_bytes(8, "little") for at in filter.code.moved if site < at < filter.span.stop]
        for tid in process.threads():
            # Such a thread may have had its hit or not.
            if not self._threads.is_kept(tid) and await self._pc(tid, process) == site:
                return False
            place = process.halted_at(tid)
            stack = process.read_some(place[0], _SEARCHED_STACK_BYTES) if place and behind else b""
            if any(address in stack for address in behind):
                return False
        return True

    async def engage(self, filter: Filter) -> None:
        """Follows `prepare`, once the site's breakpoint is out of the way."""
        site = filter.span.start
        for tid in filter.process.threads():
            pc = await self._pc(tid, filter.process)
            if pc == site:
                self._standing[tid] = filter
            elif pc in filter.span:
                await self._native.set_registers(tid, {cpu.PC: filter.code.moved[pc]})
        filter.process.write(site, filter.jump)
        self.engaged[site] = filter

    async def disengage(self, filter: Filter) -> None:
        """Leaves the program halted, with no thread in the filter's code."""
        await self._threads.halt()
        filter.process.write(filter.span.start, filter.original)
        self.forget(filter.span)
        for tid in filter.process.threads():
            if await self._pc(tid, filter.process) in filter.code:
                await self._evacuate(tid, filter)

    def originals(self) -> list[tuple[int, bytes]]:
        """What to write where, to leave the program without jumps and without the debugger's traps."""
        traps = [
            (code.trap, code.code[code.trap - code.start :][: len(cpu.TRAP_INSTRUCTION)])
            for code in (each.code for each in self._known)
        ]
        return [(site, each.original) for site, each in self.engaged.items()] + traps

    async def insert_again(self) -> None:
        for filter in self._known:
            await self._native.insert(filter.code.trap)

    def forget(self, span: range) -> None:
        self.engaged = {site: each for site, each in self.engaged.items() if site not in span}
        self._standing = {tid: each for tid, each in self._standing.items() if each.span.start not in span}

    async def _is_own(self, event: StopEvent, filter: Filter, pc: int) -> bool:
        """Whether the test has caused an event, and not the program."""
        if pc in filter.code.displaced or event.cause is StopCause.EXEC:
            return False
        if event.cause is StopCause.SIGNAL:
            return event.detail in _FAULTS and (await self._native.signal_details(event.tid))[0] > 0
        return True

    async def _evacuate(self, tid: int, filter: Filter) -> None:
        """Puts a halted thread where it would be without the filter. An unfinished test counts as a hit."""
        native, threads, code = self._native, self._threads, filter.code
        registers = await native.registers(tid)
        for event in threads.pending:
            if event.tid == tid and await self._is_own(event, filter, registers[cpu.PC]):
                threads.dismiss(event)
        if registers[cpu.PC] in code.body:
            await native.set_registers(tid, {cpu.PC: code.hit_exit})
        while (position := code.position((await native.registers(tid))[cpu.PC])).must_run:
            await threads.step_instruction(tid)
        base = (await native.registers(tid))[position.base or cpu.SP]
        saved = code.saved_registers(filter.process.read, base) if position.is_saved else {}
        await native.set_registers(tid, {**saved, cpu.SP: base + position.depth, cpu.PC: position.pc})
        if not position.has_passed:
            threads.report(StopEvent(tid, StopCause.BREAKPOINT))

    # For the run loop

    async def translate(self, event: StopEvent) -> list[Filter]:
        """Makes an event in a filter's test a hit at its site. Else gives the filter to disengage."""
        pc = (await self._native.registers(event.tid))[cpu.PC]
        filter = next(each for each in self._known if pc in each.code)
        is_engaged = self.engaged.get(filter.span.start) is filter
        if is_engaged and not await self._is_own(event, filter, pc):
            return [filter]
        await self._evacuate(event.tid, filter)
        if engaged := self.engaged.get(filter.span.start):
            self._standing[event.tid] = engaged
        return []

    async def has_caught(self, event: StopEvent) -> bool:
        """Whether the event's thread is in a filter's code."""
        if not self._known or event.cause is StopCause.EXEC:
            return False
        pc = (await self._native.registers(event.tid))[cpu.PC]
        return any(pc in each.code for each in self._known)

    async def before_resume(self) -> None:
        """A thread that goes on from its hit must not take the jump again."""
        for tid, filter in list(self._standing.items()):
            if not self._threads.is_kept(tid) and not self._threads.is_borrowed(tid):
                del self._standing[tid]
                if await self._pc(tid, filter.process) == filter.span.start:
                    await self._native.set_registers(tid, {cpu.PC: filter.code.displaced.start})
