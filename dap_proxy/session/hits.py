"""Lends the values' code to the breakpoints, which lie below it, for their conditions and log messages."""

from typing import TYPE_CHECKING

from dap_proxy import lazy
from dap_proxy.control.inspector import Inspector
from dap_proxy.control.runner import Runner
from dap_proxy.symbols.frames import NativeFrame

if TYPE_CHECKING:
    from dap_proxy.values import hits, holders, tree
else:
    hits, tree = lazy.module("dap_proxy.values.hits"), lazy.module("dap_proxy.values.tree")
    holders = lazy.module("dap_proxy.values.holders")


class HitEvaluator:
    """A `breakpoints.conditions.Evaluator`."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def holds(self, tid: int, frame: NativeFrame, condition: str) -> bool:
        return await hits.holds(tree.Context(Inspector.at_hit(self._runner, tid)), frame, condition)

    async def text(self, tid: int, frame: NativeFrame, expression: str) -> str:
        inspector = Inspector.at_hit(self._runner, tid)
        try:
            return await hits.text(tree.Context(inspector), frame, expression)
        finally:
            await inspector.forget()

    def line_of(self, pieces: list[str | int]) -> str | None:
        """For the arrays in a Python breakpoint's log message. It reads only memory, and needs no stop."""
        return holders.from_memory(tree.Context(Inspector(self._runner, 0)), pieces)
