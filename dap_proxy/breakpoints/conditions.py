"""What a native breakpoint's condition, hit count and log message make of a hit."""

import enum
from typing import Protocol

from dap_proxy.agent import rules
from dap_proxy.breakpoints.table import Breakpoint
from dap_proxy.errors import UserError
from dap_proxy.inspection import expressions
from dap_proxy.native.debugger import Ended
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.target.target import Target


class Verdict(enum.Enum):
    STOP = enum.auto()
    LOGGED = enum.auto()
    # The condition is false, or the count not reached.
    IN_VAIN = enum.auto()


class Evaluator(Protocol):
    """Evaluates with Python and with the views, which are above this package. Both raise UserError."""

    async def holds(self, tid: int, frame: NativeFrame, condition: str) -> bool: ...

    async def text(self, tid: int, frame: NativeFrame, expression: str) -> str: ...


class Conditions:
    def __init__(self, target: Target, evaluator: Evaluator) -> None:
        self._target = target
        self._evaluator = evaluator

    async def _holds(self, tid: int, frame: NativeFrame, condition: str) -> bool:
        if expressions.is_cython(frame) or expressions.after_prefix(condition) is not None:
            return await self._evaluator.holds(tid, frame, condition)
        return expressions.truth(await expressions.evaluate(self._target, tid, frame, condition))

    async def judge(self, breakpoint: Breakpoint, tid: int, frame: NativeFrame, is_tested: bool) -> Verdict:
        """`is_tested` says that the debugger has found the condition true, or has failed on it."""
        target, spec = self._target, breakpoint.spec
        if spec.condition:
            try:
                holds = await self._holds(tid, frame, spec.condition)
            except Ended:
                raise
            except UserError as error:
                target.observer.say(
                    f"The breakpoint condition {spec.condition!r} failed: {error}\n", frame.location
                )
                return Verdict.STOP
            if not (holds or is_tested):
                return Verdict.IN_VAIN
        breakpoint.hits += 1
        if not (breakpoint.counts and breakpoint.counts(breakpoint.hits)):
            return Verdict.IN_VAIN
        if spec.log_message:
            parts = rules.log_parts(spec.log_message)
            for at in range(1, len(parts), 2):
                try:
                    parts[at] = await self._evaluator.text(tid, frame, parts[at])
                except UserError as error:
                    parts[at] = f"<{error}>"
            await target.observer.log("".join(parts) + "\n", frame.location)
        return Verdict.LOGGED if spec.log_message else Verdict.STOP
