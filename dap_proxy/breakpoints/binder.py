"""Keeps the ledger's native breakpoints in force as libraries come and go, and judges their hits."""

import functools

from dap_proxy.agent import rules
from dap_proxy.binary.names import is_named, qualified
from dap_proxy.breakpoints import resolving, unbound
from dap_proxy.breakpoints.resolving import Binding
from dap_proxy.breakpoints.table import Breakpoint, Ledger, Sort, Status
from dap_proxy.errors import UserError
from dap_proxy.inspection.expressions import evaluate, is_plain, without_null
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import Value
from dap_proxy.process.backtrace import backtrace
from dap_proxy.process.libraries import Library
from dap_proxy.symbols import cython
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.target.events import Stop
from dap_proxy.target.sites import Claim
from dap_proxy.target.target import Image


def _truth(value: Value) -> bool:
    if value.pointer is None and not isinstance(value.plain, int | float):
        raise UserError(
            f"It gives {value.text[:80]}, which is no number or pointer. Test a member, or compare it."
        )
    return bool(value.plain if value.pointer is None else value.pointer)


class Binder:
    def __init__(self, image: Image, ledger: Ledger) -> None:
        self._image = image
        self._ledger = ledger
        self._claims: dict[Breakpoint, dict[Binding, Claim]] = {}
        self._watches: dict[Breakpoint, int] = {}
        self._rejected: set[tuple[Breakpoint, Binding]] = set()
        self._ever_watched: set[int] = set()
        self._cases: dict[Breakpoint, unbound.Case] = {}
        self._warned: set[str] = set()
        image.watchers.append(self._libraries_changed)
        image.code.sources.may_be = functools.partial(resolving.may_be, image)

    async def update(self) -> None:
        """Follows a change in the ledger."""
        wanted = [each for each in self._ledger if each.wish.is_native]
        for breakpoint in self._claims.keys() - wanted:
            del self._cases[breakpoint]
            for claim in self._claims.pop(breakpoint).values():
                await self._image.sites.remove(claim)
        for breakpoint in self._watches.keys() - wanted:
            await self._image.native.remove(self._watches.pop(breakpoint))
        for breakpoint in wanted:
            if breakpoint.wish.sort is Sort.DATA:
                await self._watch(breakpoint)
            elif breakpoint not in self._claims:
                self._claims[breakpoint] = {}
                self._cases[breakpoint] = unbound.Case(self._image, breakpoint.wish)
                await self._bind(breakpoint, list(self._image.libraries))

    async def _libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        for breakpoint, claims in self._claims.items():
            for binding in [each for each in claims if any(each.address in library.span for library in gone)]:
                await self._image.sites.remove(claims.pop(binding))
            await self._bind(breakpoint, new)

    async def _bind(self, breakpoint: Breakpoint, libraries: list[Library]) -> None:
        image, wish, claims = self._image, breakpoint.wish, self._claims[breakpoint]
        case = self._cases[breakpoint]
        try:
            for library in libraries:
                bindings = await resolving.resolve(image, library, wish)
                if bindings:
                    self._warn(
                        case.check(library, next(filter(None, (it.location for it in bindings)), None))
                    )
                elif not claims:
                    case.examine(library)
                for binding in bindings:
                    await self._claim(breakpoint, binding)
            if wish.sort is Sort.LINE:
                await self._keep_nearest(claims)
        except Ended:
            raise
        except UserError as error:
            reason = f"The breakpoint cannot be set: {error}\n{case.warning}"
            self._ledger.update(breakpoint, Status(False, reason.strip()))
            return
        if claims:
            breakpoint.has_bound = True
            location = next((each.location for each in claims if each.location), None)
            status = Status(True, case.warning, *((location.path, location.line) if location else ()))
        elif breakpoint.status.message.startswith("The breakpoint cannot be set"):
            return
        else:
            status = Status(wish.is_python, case.explain())
        self._ledger.update(breakpoint, status)

    async def _keep_nearest(self, claims: dict[Binding, Claim]) -> None:
        """A library without code for a header's line offers a later line, which yields to a nearer one."""
        lines = {binding: binding.location.line for binding in claims if binding.location}
        nearest = min(lines.values(), default=0)
        for binding in [binding for binding, line in lines.items() if line > nearest]:
            await self._image.sites.remove(claims.pop(binding))

    def _warn(self, text: str | None) -> None:
        if text and text not in self._warned:
            self._warned.add(text)
            self._image.observer.say(text + "\n")

    async def _may_delegate(self, breakpoint: Breakpoint, binding: Binding) -> bool:
        """The debugger tests a condition much faster, but only once it has the library's symbols."""
        code, library, location = (
            self._image.code,
            self._image.libraries.at(binding.address),
            binding.location,
        )
        condition = breakpoint.wish.condition
        if not (condition and is_plain(condition) and library and library in code.loaded):
            return False
        if (breakpoint, binding) in self._rejected or (location and location.path.endswith(cython.SUFFIXES)):
            return False
        # It looks names up in the innermost inlined call, which may begin at the same address.
        chain = await code.places(library, binding.address)
        return len(chain) < 2 or bool(
            location and (chain[0].line, chain[0].file) == (location.line, location.path)
        )

    async def _claim(self, breakpoint: Breakpoint, binding: Binding) -> None:
        image, claims = self._image, self._claims[breakpoint]
        delegates = await self._may_delegate(breakpoint, binding)
        condition = without_null(breakpoint.wish.condition) if delegates else ""
        old = claims.get(binding)
        if old and old.condition == condition:
            return
        claim = Claim(binding.address, functools.partial(self._on_hit, breakpoint, binding), condition)
        if old:
            await image.native.halt()
            await image.sites.remove(claims.pop(binding))
        try:
            await image.sites.add(claim)
        except UserError:
            # In optimised code the debugger may miss a name that the frame then has.
            library = image.libraries.at(binding.address)
            if not (condition and (old or (library and library.is_optimized))):
                raise
            self._rejected.add((breakpoint, binding))
            await self._claim(breakpoint, binding)
        else:
            claims[binding] = claim

    async def _watch(self, breakpoint: Breakpoint) -> None:
        wish = breakpoint.wish
        if breakpoint not in self._watches:
            try:
                await self._image.native.halt()
                self._watches[breakpoint] = await self._image.native.watch(wish.number, wish.size, wish.name)
                self._ever_watched.add(self._watches[breakpoint])
                self._ledger.update(breakpoint, Status(True))
            except UserError as error:
                self._ledger.update(breakpoint, Status(False, str(error)))

    # Hits

    def has_site(self, address: int) -> bool:
        return any(binding.address == address for claims in self._claims.values() for binding in claims)

    async def _frames(self, tid: int) -> list[NativeFrame]:
        image = self._image
        machine = next(backtrace(image.process, image.libraries, await image.native.registers(tid)))
        return await image.code.frames(machine, is_top=True)

    async def _on_hit(self, breakpoint: Breakpoint, binding: Binding, tid: int) -> Stop | None:
        wish, frames = breakpoint.wish, await self._frames(tid)
        if wish.sort is Sort.FUNCTION:
            matching = [frame for frame in frames if is_named(frame.name, qualified(wish.name))]
        else:
            matching = [frame for frame in frames if frame.location and frame.location == binding.location]
        frame = (matching or frames)[0]
        claim = self._claims[breakpoint][binding]
        is_tested = bool(claim.condition) and self._image.sites.is_filtered(claim, tid)
        if wish.condition:
            await self._claim(breakpoint, binding)
        if not await self._stops(breakpoint, tid, frame, is_tested):
            return None
        location = binding.location if wish.sort is Sort.LINE else None
        return Stop(wish.sort.value, tid, ids=(breakpoint.id,), depth=frame.depth, location=location)

    async def on_watch(self, tid: int, handle: int) -> Stop | None:
        for breakpoint, known in self._watches.items():
            if known == handle and await self._stops(breakpoint, tid, (await self._frames(tid))[0], False):
                return Stop(Sort.DATA.value, tid, ids=(breakpoint.id,))
        # The user may have made it with a command of the debugger's own.
        return None if handle in self._ever_watched else Stop(Sort.DATA.value, tid)

    async def _stops(self, breakpoint: Breakpoint, tid: int, frame: NativeFrame, is_tested: bool) -> bool:
        image, wish = self._image, breakpoint.wish
        if wish.condition:
            # The debugger's own test takes a failure for true, and does not say why.
            try:
                holds = _truth(await evaluate(image, tid, frame, wish.condition))
            except Ended:
                raise
            except UserError as error:
                image.observer.say(
                    f"The breakpoint condition {wish.condition!r} failed: {error}\n", frame.location
                )
                return True
            if not (holds or is_tested):
                return False
        breakpoint.hits += 1
        if not (breakpoint.counts and breakpoint.counts(breakpoint.hits)):
            return False
        if wish.log_message:
            parts = rules.log_parts(wish.log_message)
            for at in range(1, len(parts), 2):
                parts[at] = await self._shown(tid, frame, parts[at])
            await image.observer.log("".join(parts) + "\n", frame.location)
        return not wish.log_message

    async def _shown(self, tid: int, frame: NativeFrame, expression: str) -> str:
        try:
            value = await evaluate(self._image, tid, frame, expression)
        except UserError as error:
            return f"<{error}>"
        return value.plain if isinstance(value.plain, str) else value.text
