"""The GIL and the eval breaker: who holds the one, and which writes steer both.

Everything here raises Unreadable if the runtime's own pointers are bad.
"""

import attrs

from dap_proxy.cpython.calling import SIGNALS_AND_CALLS_PENDING
from dap_proxy.cpython.layout import ABSENT, Layout
from dap_proxy.cpython.reader import Reader

# A bit of a thread state's `eval_breaker`, from 3.13.
_DROP_REQUEST = 1
# In a free-threaded build, the bit that asks it to suspend itself.
PLEASE_STOP = 1 << 5


@attrs.frozen
class Patch:
    address: int
    data: bytes


def _flag(address: int, value: int) -> Patch:
    return Patch(address, value.to_bytes(4, "little"))


class Gil:
    """Threads are given as the addresses of their states."""

    def __init__(self, memory: Reader, layout: Layout, runtime: int) -> None:
        self._memory = memory
        self._layout = layout
        self._runtime = runtime
        self._breaker_per_thread = layout.thread_eval_breaker != ABSENT

    def _interpreter(self, thread: int | None) -> int:
        if thread is None:
            return self._memory.integer(self._runtime + self._layout.runtime_main_interpreter)
        return self._memory.integer(thread + self._layout.thread_interp)

    def address(self, thread: int | None = None) -> int:
        """The GIL of that thread's interpreter, or of the main one."""
        if self._layout.runtime_gil != ABSENT:
            return self._runtime + self._layout.runtime_gil
        return self._memory.integer(self._interpreter(thread) + self._layout.interp_gil)

    def holder(self) -> int | None:
        layout, gil = self._layout, self.address()
        # `locked` is -1 before the GIL is made and after it is destroyed.
        if self._memory.integer(gil + layout.gil_locked, 4) != 1:
            return None
        # To 3.11, PyThreadState_Swap changes the current state and leaves `last_holder` behind.
        current = 0
        if layout.runtime_current_thread != ABSENT:
            current = self._memory.integer(self._runtime + layout.runtime_current_thread)
        return current or self._memory.integer(gil + layout.gil_holder)

    def has_drop_request(self) -> bool:
        layout, holder = self._layout, self.holder()
        if holder is None:
            return False
        if self._breaker_per_thread:
            return bool(self._memory.integer(holder + layout.thread_eval_breaker, 1) & _DROP_REQUEST)
        return bool(self._memory.integer(self._interpreter(holder) + layout.interp_drop_request, 4))

    def make_private(self, thread: int | None) -> list[Patch]:
        layout = self._layout
        # The two conditions and their mutexes end the struct, and all zeros is a fresh one of each.
        fresh = bytes(layout.gil_size - layout.gil_cond)
        patches = [Patch(self.address(thread) + layout.gil_cond, fresh)]
        if not self._breaker_per_thread:
            # A breaker that is set with nothing that the caller may handle makes 3.11 spin under tracing.
            flags = layout.interp_drop_request, layout.interp_eval_breaker
            patches += [_flag(self._interpreter(thread) + flag, 0) for flag in flags]
        elif thread is not None:
            patches.append(self._without_drop_request(thread))
        return patches

    def looking_for_signals(self, thread: int) -> list[Patch]:
        if not self._breaker_per_thread:
            return []
        address = thread + self._layout.thread_eval_breaker
        return [Patch(address, bytes([self._memory.integer(address, 1) | SIGNALS_AND_CALLS_PENDING]))]

    def _without_drop_request(self, thread: int) -> Patch:
        """One byte only: an undo must not revert the instrumentation version in the rest of the word."""
        address = thread + self._layout.thread_eval_breaker
        return Patch(address, bytes([self._memory.integer(address, 1) & ~(_DROP_REQUEST | PLEASE_STOP)]))
