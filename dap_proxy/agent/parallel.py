"""The engine's events on a free-threaded build, where each change to `sys.monitoring` stops the world.

Threads queue up for that. So a change may take effect after one that was decided later.
"""

from __future__ import annotations

import posix
from _thread import RLock, get_ident

from .monitoring import Monitoring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from .engine import Engine
    from .native import Native

# A place is switched off only once it has been declined so often. Switching it off costs a stop of the
# world, and would undo a step or a breakpoint that another thread sets at that very moment.
_DECLINES = 500


class ParallelMonitoring(Monitoring):
    def __init__(self, engine: Engine, native: Native) -> None:
        self._native = native
        self._turn = RLock()
        posix.register_at_fork(after_in_child=self._turn._at_fork_reinit)  # type: ignore[attr-defined]
        self._declines: dict[tuple[int, int], int] = {}
        super().__init__(engine, native)

    def _running_code(self) -> list[CodeType]:
        found: list[CodeType] = self._native.call_for_object("running_code")
        return found

    def _verdict(self, is_wanted: bool, generation: int, code: CodeType, place: int) -> object:
        declines, key = self._declines, (id(code), place)
        count = declines[key] = 0 if is_wanted else declines.get(key, 0) + 1
        return super()._verdict(count < _DECLINES, generation, code, place)

    def refresh(self, restart: bool) -> None:
        """An injected call does not wait for its turn, since the thread that has it may be frozen."""
        turn = self._turn
        has_turn = turn.acquire(self._engine.lone_thread != get_ident())
        try:
            wanted = None
            while wanted != (wanted := self._wanted()):
                self._declines = {}
                super().refresh(restart)
        finally:
            if has_turn:
                turn.release()
