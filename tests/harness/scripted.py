"""A debugger with no process behind it, for the logic that decides which threads run."""

from collections import deque

import anyio

from dap_proxy.arch import cpu
from dap_proxy.native.debugger import Debugger
from dap_proxy.native.records import StopCause, StopEvent
from dap_proxy.waiting import Signal


class ScriptedDebugger(Debugger):
    """Each thread, when it is set going, makes the next stop of its script at once."""

    name, knows_statements = "scripted", True

    def __init__(self, changed: Signal, scripts: dict[int, list[int]]) -> None:
        """A script lists the addresses of the breakpoints that its thread will reach."""
        super().__init__("", changed)
        self.running: set[int] = set()
        self.delivered: list[tuple[int, int]] = []
        self._scripts = {tid: deque(script) for tid, script in scripts.items()}

    def stop(self, tid: int, address: int = 0) -> None:
        self.running.discard(tid)
        self._registers[tid] = {cpu.PC: address}
        self.report(StopEvent(tid, StopCause.BREAKPOINT))

    async def run(self, only, kept, signals):
        await anyio.lowlevel.checkpoint()
        for tid, script in self._scripts.items():
            if tid not in self.running and tid not in kept and (only is None or tid in only):
                self.running.add(tid)
                if tid in signals:
                    self.delivered.append((tid, signals.pop(tid)))
                if script:
                    self.stop(tid, script.popleft())

    async def halt(self, only=None):
        halted = self.running & set(self.running if only is None else only)
        self.running -= halted
        self.interrupted |= halted

    async def _ask(self, operation, **arguments):
        assert operation in ("insert", "remove")
        return arguments.get("address")

    def _unscripted(self, *arguments):
        raise AssertionError("The script does not cover this operation.")

    start = attach = detach = step_instruction = _unscripted
    resolve_line = resolve_function = interrupt_evaluation = command = _unscripted
