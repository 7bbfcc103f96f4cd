"""Data breakpoints. One on a local variable ends when its function returns."""

import functools

from attrs import frozen

from dap_proxy.arch import cpu
from dap_proxy.breakpoints.table import Breakpoint, BreakpointTable, Status
from dap_proxy.errors import UserError
from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

# No frame of a thread is further above its stack pointer than this.
_STACK_BYTES = 1 << 28
_RETURNED = "Its variable is gone, since the function has returned."


@frozen
class _Owner:
    """The call whose frame has the watched memory, by the place that it returns to."""

    tid: int
    sp: int
    pc: int


class Watches:
    def __init__(self, target: Target, table: BreakpointTable) -> None:
        self._target = target
        self._table = table
        self._handles: dict[Breakpoint, int] = {}
        self._owners: dict[Breakpoint, tuple[_Owner, Hook]] = {}
        self._expired: set[Breakpoint] = set()
        self._ever_used: set[int] = set()

    async def update(self, wanted: list[Breakpoint]) -> None:
        for breakpoint in self._handles.keys() - wanted:
            await self._remove(breakpoint)
        self._expired.intersection_update(wanted)
        for breakpoint in wanted:
            if breakpoint not in self._handles and breakpoint not in self._expired:
                try:
                    await self._insert(breakpoint)
                    self._table.update(breakpoint, Status(True))
                except UserError as error:
                    self._table.update(breakpoint, Status(False, str(error)))

    async def insert_again(self) -> None:
        """For a new debugger."""
        for breakpoint in self._handles:
            await self._watch(breakpoint)

    async def _watch(self, breakpoint: Breakpoint) -> None:
        spec = breakpoint.spec
        self._handles[breakpoint] = await self._target.native.watch(spec.number, spec.size, spec.name)
        self._ever_used.add(self._handles[breakpoint])

    async def _frames(self, tid: int) -> list[MachineFrame]:
        target = self._target
        await target.threads.halt([tid])
        return list(backtrace(target.process, target.libraries, await target.native.registers(tid)))

    async def _owner(self, address: int) -> _Owner | None:
        for tid in self._target.process.threads():
            lowest = (await self._target.native.registers(tid))[cpu.SP] - cpu.RED_ZONE
            frames = await self._frames(tid) if 0 <= address - lowest < _STACK_BYTES else []
            if caller := next((frame for frame in frames[1:] if address < frame.sp), None):
                return _Owner(tid, caller.sp, caller.pc)
        return None

    async def _insert(self, breakpoint: Breakpoint) -> None:
        target, spec = self._target, breakpoint.spec
        await target.threads.halt()
        await self._watch(breakpoint)
        if owner := await self._owner(spec.number):
            hook = Hook(owner.pc, functools.partial(self._on_return, breakpoint), tid=owner.tid)
            self._owners[breakpoint] = owner, hook
            await target.sites.add(hook)

    async def _remove(self, breakpoint: Breakpoint) -> None:
        await self._target.native.remove(self._handles.pop(breakpoint))
        if breakpoint in self._owners:
            await self._target.sites.remove(self._owners.pop(breakpoint)[1])

    async def _expire(self, breakpoint: Breakpoint) -> None:
        await self._remove(breakpoint)
        self._expired.add(breakpoint)
        self._table.update(breakpoint, Status(False, _RETURNED))

    async def _on_return(self, breakpoint: Breakpoint, tid: int) -> None:
        """A deeper call of a recursive function returns to the same address."""
        owner = self._owners[breakpoint][0]
        if tid == owner.tid and (await self._target.native.registers(tid))[cpu.SP] >= owner.sp:
            await self._expire(breakpoint)

    def is_ours(self, handle: int) -> bool:
        """The user may also make one with a command of the debugger's own."""
        return handle in self._ever_used

    async def hit(self, handle: int) -> Breakpoint | None:
        """An exception, a longjmp or the end of its thread may have ended a function without a return."""
        breakpoint = next((each for each, known in self._handles.items() if known == handle), None)
        if breakpoint in self._owners and breakpoint:
            owner = self._owners[breakpoint][0]
            frames = await self._frames(owner.tid) if self._target.process.has_thread(owner.tid) else []
            is_unsure = frames and frames[-1].sp < owner.sp
            if not is_unsure and (owner.sp, owner.pc) not in ((it.sp, it.pc) for it in frames[1:]):
                await self._expire(breakpoint)
                return None
        return breakpoint
