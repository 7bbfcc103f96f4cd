"""Code that runs during a Step Into though the line has not called it: signal handlers and the collector."""

import itertools
from collections.abc import Iterable

from dap_proxy.process.backtrace import MachineFrame, backtrace
from dap_proxy.target.target import Target

_HANDLER_FRAMES = 8


def _interrupted(frames: Iterable[MachineFrame]) -> set[tuple[int, int]]:
    """The sp and pc of the frames that a signal has interrupted."""
    return {
        (frame.sp, frame.pc) for frame in itertools.islice(frames, 1, None) if frame.lookup_pc == frame.pc
    }


class Intrusions:
    """Those that were under way when the step began do not count, since the user is stepping in them."""

    def __init__(self, target: Target, tid: int, at_start: Iterable[MachineFrame]) -> None:
        self._target = target
        self._tid = tid
        self._interrupted = _interrupted(at_start)
        self._began_collecting = self._collects()

    def _collects(self) -> bool:
        """A garbage collection may start on any line, and calls the types' native code."""
        interpreter = self._target.interpreter
        if not interpreter or not interpreter.collecting():
            return False
        if self._target.lacks_gil and len(self._target.attached()) > 1:
            # Other threads run while the collector calls finalizers, and nothing says which one that is.
            return False
        return self._target.is_attached(self._tid)

    def has_one(self, here: MachineFrame, origin: MachineFrame | None) -> bool:
        """`origin` is the native frame that the step has started in."""
        target = self._target
        if self._collects() and not self._began_collecting:
            return True
        # A timer's signal waits during each stop, and would draw every step into its handler.
        frames = backtrace(target.process, target.libraries, here.registers)
        new = _interrupted(itertools.islice(frames, _HANDLER_FRAMES)) - self._interrupted
        if origin and (origin.sp, origin.pc) in new and target.sites.at(origin.pc):
            # The debugger has forgotten by now that the thread was leaving this breakpoint.
            target.sites.excuse(self._tid, origin.pc)
        return bool(new)
