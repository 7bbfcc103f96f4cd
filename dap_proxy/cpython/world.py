"""A free-threaded runtime: which threads are attached, and who stops the world.

A thread must be attached to run Python, and many may be at once. To stop the world, as for a collection, a
thread suspends the detached ones and waits until each attached one has suspended itself. Threads are given as
the addresses of their states. Everything here raises Unreadable if the runtime's own pointers are bad.
"""

import enum
import struct
from collections.abc import Iterable, Iterator

from dap_proxy.cpython.gil import PLEASE_STOP, Patch
from dap_proxy.cpython.layout import Layout
from dap_proxy.cpython.reader import Reader

# A `_stoptheworld_state`: `requested`, `world_stopped`, `is_global` and `requester`.
_PAUSE = struct.Struct("<x???12xQ")
_LOCK_BYTES = 8
# The tags of a pointer to a critical section.
_INACTIVE, _TWO_MUTEXES = 1, 2
_MOST_SECTIONS = 1000


class Status(enum.IntEnum):
    DETACHED = 0
    ATTACHED = 1
    SUSPENDED = 2
    SHUTTING_DOWN = 3


def has_known_layout(memory: Reader, layout: Layout, runtime: int) -> bool:
    """CPython does not publish where these structs are. The runtime's own is marked as the global one."""
    return memory.integer(runtime + layout.runtime_world + 3, 1) == 1


class World:
    def __init__(self, memory: Reader, layout: Layout, runtime: int) -> None:
        self._memory = memory
        self._layout = layout
        self._runtime = runtime

    def status(self, thread: int) -> int:
        return self._memory.integer(self.status_address(thread), 4)

    def status_address(self, thread: int) -> int:
        """A suspended thread that wants to go on sleeps on this word."""
        return thread + self._layout.thread_status

    def _pauses(self) -> list[int]:
        """That of all interpreters, and that of the main one."""
        interpreter = self._memory.integer(self._runtime + self._layout.runtime_main_interpreter)
        return [self._runtime + self._layout.runtime_world] + [
            interpreter + self._layout.interp_world
        ] * bool(interpreter)

    def stopper(self) -> tuple[int, bool] | None:
        """The thread that has asked for the world to stop, and whether it has stopped."""
        for address in self._pauses():
            is_requested, has_stopped, _, thread = _PAUSE.unpack(self._memory.read(address, _PAUSE.size))
            if is_requested and thread:
                return thread, has_stopped
        return None

    def asking_to_yield(self, thread: int) -> Patch:
        """Has the thread call `_Py_HandlePending` at its next safe point, and detach for a moment."""
        address = thread + self._layout.thread_eval_breaker
        return Patch(address, bytes([self._memory.integer(address, 1) | PLEASE_STOP]))

    def _unlocking(self, thread: int) -> Iterator[Patch]:
        """Opens the mutexes of a thread's active critical sections, as its suspension would."""
        section = self._memory.integer(thread + self._layout.thread_critical_section)
        for _ in range(_MOST_SECTIONS):
            if not section or section & _INACTIVE:
                return
            section, *mutexes = self._memory.words(section & -4, 3 if section & _TWO_MUTEXES else 2)
            yield from (Patch(mutex, b"\0") for mutex in mutexes if mutex)

    def detaching(self, thread: int) -> Patch:
        return Patch(self.status_address(thread), bytes(4))

    def hiding(self, others: Iterable[int]) -> list[Patch]:
        """Makes frozen threads look detached, and takes back any request to stop the world.

        So a caller can stop the world, which would otherwise wait for them for ever.
        """
        patches = [Patch(self._runtime + self._layout.runtime_world_lock, bytes(_LOCK_BYTES))]
        for address in self._pauses():
            is_global = _PAUSE.unpack(self._memory.read(address, _PAUSE.size))[2]
            patches.append(Patch(address, _PAUSE.pack(False, False, is_global, 0)))
        for thread in others:
            patches += [self.detaching(thread), *self._unlocking(thread)]
        return patches

    def freeing(self, caller: int) -> list[Patch]:
        """Lets a thread run Python though it is suspended, or inside a critical section.

        It would otherwise leave its sections whenever it waits, and hand their mutexes to frozen threads.
        """
        sections = Patch(caller + self._layout.thread_critical_section, bytes(8))
        resuming = [self.detaching(caller)] if self.status(caller) == Status.SUSPENDED else []
        return [*self._unlocking(caller), sections, *resuming]
