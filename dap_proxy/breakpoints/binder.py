"""Keeps the table's native breakpoints in force as libraries come and go, and judges their hits."""

import functools
from typing import TYPE_CHECKING

from dap_proxy.binary.names import is_named, qualified
from dap_proxy.breakpoints import generated, resolving, unbound
from dap_proxy.breakpoints.conditions import Conditions, Evaluator, Verdict
from dap_proxy.breakpoints.own_work import is_agents_work
from dap_proxy.breakpoints.resolving import Binding
from dap_proxy.breakpoints.table import Breakpoint, BreakpointKind, BreakpointTable, Status
from dap_proxy.breakpoints.watches import Watches
from dap_proxy.errors import UserError
from dap_proxy.inspection.expressions import is_plain, needs_help, without_null
from dap_proxy.inspection.operands import may_need_help
from dap_proxy.native.debugger import Ended
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Library
from dap_proxy.symbols import cython
from dap_proxy.symbols.frames import NativeFrame, owner_of_line
from dap_proxy.target.events import Stop, StopReason
from dap_proxy.target.filters import Filter
from dap_proxy.target.sites import Hook
from dap_proxy.target.target import Target

if TYPE_CHECKING:
    from dap_proxy.breakpoints.filtering import Filtering

_REFUSED = "The breakpoint cannot be set"


class Binder:
    def __init__(self, target: Target, table: BreakpointTable, evaluator: Evaluator) -> None:
        self._target = target
        self._table = table
        self._hooks: dict[Breakpoint, dict[Binding, Hook]] = {}
        self.watches = Watches(target, table)
        self._conditions = Conditions(target, evaluator)
        self._rejected: set[tuple[Breakpoint, Binding]] = set()
        # The conditions whose operands have been looked at, at their first hit.
        self._examined: set[tuple[Breakpoint, Binding]] = set()
        # Each site's filter from its first hit in vain on, or None if it can have none.
        self._filters: dict[tuple[Breakpoint, Binding], Filter | None] = {}
        self._filtering: Filtering | None = None
        self._cases: dict[Breakpoint, unbound.Case] = {}
        self._warned: set[str] = set()
        target.watchers.append(self._libraries_changed)

    async def update(self) -> None:
        """Follows a change in the table."""
        wanted = list(self._table)
        self._target.code.python.note_breakpoints(it.spec.name for it in wanted if not it.spec.is_native)
        for breakpoint in self._hooks.keys() - wanted:
            del self._cases[breakpoint]
            for hook in self._hooks.pop(breakpoint).values():
                await self._target.sites.remove(hook)
        await self.watches.update([each for each in wanted if each.spec.kind is BreakpointKind.DATA])
        for breakpoint in wanted:
            if breakpoint.spec.kind is not BreakpointKind.DATA and breakpoint not in self._hooks:
                self._hooks[breakpoint] = {}
                self._cases[breakpoint] = unbound.Case(self._target, breakpoint.spec)
                await self._bind(breakpoint, list(self._target.libraries))
        # A filter may have got room, or lost it.
        for breakpoint, binding in self._filters:
            if binding in self._hooks.get(breakpoint, ()):
                await self._insert(breakpoint, binding)

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        for breakpoint, hooks in self._hooks.items():
            for binding in [each for each in hooks if any(each.address in library.span for library in gone)]:
                await self._target.sites.remove(hooks.pop(binding))
                self._filters.pop((breakpoint, binding), None)
            await self._bind(breakpoint, new)

    async def _bind(self, breakpoint: Breakpoint, libraries: list[Library]) -> None:
        target, spec, hooks = self._target, breakpoint.spec, self._hooks[breakpoint]
        if not spec.is_native:
            await self._bind_generated(breakpoint, libraries)
            return
        case = self._cases[breakpoint]
        try:
            for library in libraries:
                bindings = await resolving.resolve(target, library, spec)
                if bindings:
                    self._warn(
                        case.check(library, next(filter(None, (it.location for it in bindings)), None))
                    )
                elif not hooks:
                    case.examine(library)
                for binding in bindings:
                    await self._insert(breakpoint, binding)
            if spec.kind is BreakpointKind.LINE:
                await self._keep_nearest(hooks)
        except Ended:
            raise
        except UserError as error:
            reason = f"{_REFUSED}: {error}\n{case.warning}"
            self._table.update(breakpoint, Status(False, reason.strip()))
            return
        if hooks:
            breakpoint.has_bound = True
            location = next((each.location for each in hooks if each.location), None)
            status = Status(True, case.warning, *((location.path, location.line) if location else ()))
        elif breakpoint.status.message.startswith(_REFUSED):
            return
        else:
            status = Status(spec.is_python, case.explain())
        self._table.update(breakpoint, status)

    async def _bind_generated(self, breakpoint: Breakpoint, libraries: list[Library]) -> None:
        """A Python breakpoint is the agent's, but its function may also run as machine code."""
        target, spec = self._target, breakpoint.spec
        for library in libraries:
            for binding in await generated.resolve(target, library, spec):
                await self._insert(breakpoint, binding)
            if not self._hooks[breakpoint] and (reason := generated.obstacle(target, library, spec)):
                self._table.update(breakpoint, Status(False, reason))

    async def _keep_nearest(self, hooks: dict[Binding, Hook]) -> None:
        """A library without code for a header's line offers a later line, which yields to a nearer one."""
        lines = {binding: binding.location.line for binding in hooks if binding.location}
        nearest = min(lines.values(), default=0)
        for binding in [binding for binding, line in lines.items() if line > nearest]:
            await self._target.sites.remove(hooks.pop(binding))

    def _warn(self, text: str | None) -> None:
        if text and text not in self._warned:
            self._warned.add(text)
            self._target.observer.say(text + "\n")

    async def _may_delegate(self, breakpoint: Breakpoint, binding: Binding) -> bool:
        """The debugger tests a condition much faster, but only once it has the library's symbols."""
        code, library, location = (
            self._target.code,
            self._target.libraries.at(binding.address),
            binding.location,
        )
        condition = breakpoint.spec.condition
        if not (condition and is_plain(condition) and library and library in code.loaded):
            return False
        if (breakpoint, binding) in self._rejected or (
            location and location.path.endswith((*cython.SUFFIXES, ".py"))
        ):
            return False
        if may_need_help(condition) and (breakpoint, binding) not in self._examined:
            return False
        # It looks names up in the innermost inlined call, which may begin at the same address.
        chain = await code.places(library, binding.address)
        return len(chain) < 2 or bool(
            location and (chain[0].line, chain[0].file) == (location.line, location.path)
        )

    def _may_filter(self, breakpoint: Breakpoint, binding: Binding) -> bool:
        """Whether the site has a filter that no other breakpoint is in the way of, or may yet get one."""
        if (breakpoint, binding) not in self._filters:
            return True
        filter = self._filters[breakpoint, binding]
        others = (
            each for it, hooks in self._hooks.items() for each in hooks if (it, each) != (breakpoint, binding)
        )
        return bool(filter and not any(each.address in filter.span for each in others))

    async def _filter(self, breakpoint: Breakpoint, binding: Binding, tid: int, frame: NativeFrame) -> None:
        """After a hit in vain. Few sessions get here, so the others do not import the code generator."""
        from dap_proxy.breakpoints.filtering import Filtering

        self._filtering = self._filtering or Filtering(self._target)
        if (breakpoint, binding) not in self._filters:
            self._filters[breakpoint, binding] = await self._filtering.make(breakpoint, tid, frame)
        filter = self._filters[breakpoint, binding]
        if filter and self._may_filter(breakpoint, binding):
            await self._target.sites.engage(filter)

    async def _insert(self, breakpoint: Breakpoint, binding: Binding) -> None:
        target, hooks = self._target, self._hooks[breakpoint]
        delegates = await self._may_delegate(breakpoint, binding)
        condition = without_null(breakpoint.spec.condition) if delegates else ""
        old, is_filtered = hooks.get(binding), self._may_filter(breakpoint, binding)
        if old and old.condition == ("" if is_filtered else condition):
            return
        on_hit = functools.partial(self._on_hit, breakpoint, binding)
        hook = Hook(binding.address, on_hit, "" if is_filtered else condition)
        if old:
            await target.threads.halt()
            await target.sites.remove(hooks.pop(binding))
        try:
            await target.sites.add(hook)
            if is_filtered and condition and not old:
                await target.sites.check_condition(binding.address, condition)
        except UserError:
            await target.sites.remove(hook)
            # In optimised code the debugger may miss a name that the frame then has.
            library = target.libraries.at(binding.address)
            if not (condition and (old or (library and library.is_optimized))):
                raise
            self._rejected.add((breakpoint, binding))
            await self._insert(breakpoint, binding)
        else:
            hooks[binding] = hook

    # Hits

    def has_site(self, address: int) -> bool:
        return any(binding.address == address for hooks in self._hooks.values() for binding in hooks)

    async def _frames(self, tid: int) -> list[NativeFrame]:
        target = self._target
        machine = next(backtrace(target.process, target.libraries, await target.native.registers(tid)))
        return await target.code.frames(machine, is_top=True)

    async def _on_hit(self, breakpoint: Breakpoint, binding: Binding, tid: int) -> Stop | None:
        if is_agents_work(self._target, tid, binding.address):
            return None
        if not self._target.native.reads_symbols:
            # The child's own session will judge the hit.
            return Stop(StopReason.BREAKPOINT, tid)
        spec, frames = breakpoint.spec, await self._frames(tid)
        if spec.kind is BreakpointKind.FUNCTION:
            matching = [frame for frame in frames if is_named(frame.name, qualified(spec.name))]
        else:
            matching = [owner_of_line(frames, binding.location)] if binding.location else []
        frame = (matching or frames)[0]
        hook = self._hooks[breakpoint][binding]
        is_tested = bool(hook.condition) and self._target.sites.is_filtered(hook, tid)
        if spec.condition and (breakpoint, binding) not in self._examined:
            self._examined.add((breakpoint, binding))
            if is_plain(spec.condition) and await needs_help(self._target, tid, frame, spec.condition):
                self._rejected.add((breakpoint, binding))
                is_tested = False
        if self._filtering:
            await self._filtering.collect(breakpoint)
        verdict = await self._conditions.judge(breakpoint, tid, frame, is_tested)
        if verdict is Verdict.IN_VAIN:
            await self._filter(breakpoint, binding, tid, frame)
        if self._filtering:
            await self._filtering.grant(breakpoint)
        if spec.condition:
            await self._insert(breakpoint, binding)
        if verdict is not Verdict.STOP:
            return None
        location = binding.location if spec.kind is BreakpointKind.LINE else None
        return Stop(
            StopReason(spec.kind.value), tid, ids=(breakpoint.id,), depth=frame.depth, location=location
        )

    async def on_watch(self, tid: int, handle: int) -> Stop | None:
        breakpoint = await self.watches.hit(handle)
        verdict = breakpoint and await self._conditions.judge(
            breakpoint, tid, (await self._frames(tid))[0], False
        )
        if breakpoint and verdict is Verdict.STOP:
            return Stop(StopReason.DATA_BREAKPOINT, tid, ids=(breakpoint.id,))
        return None if self.watches.is_ours(handle) else Stop(StopReason.DATA_BREAKPOINT, tid)
