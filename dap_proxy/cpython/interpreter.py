"""A CPython runtime in another process, seen through its memory alone.

The methods that look give a partial or empty answer where memory is corrupt. Those that make patches raise
Unreadable instead, since a call must not go ahead on half of them.
"""

from collections.abc import Callable

from dap_proxy.cpython.frames import Frame, StackWalk
from dap_proxy.cpython.gil import Gil, Patch
from dap_proxy.cpython.heap import Heap
from dap_proxy.cpython.layout import layouts_for, with_published_offsets
from dap_proxy.cpython.locks import Locks
from dap_proxy.cpython.objects import Objects
from dap_proxy.cpython.reader import Reader
from dap_proxy.cpython.threads import Threads, ThreadState
from dap_proxy.cpython.variables import frame_globals, frame_locals
from dap_proxy.cpython.version import Symbols, find_version
from dap_proxy.cpython.world import Status, World
from dap_proxy.errors import UserError
from dap_proxy.process.memory import Memory, Unreadable

__all__ = ["Frame", "Interpreter", "Patch", "ThreadState", "find_version"]


class Interpreter:
    def __init__(
        self,
        memory: Memory,
        version: tuple[int, int],
        symbol: Symbols,
        *,
        pid: int | None = None,
        outer_id: Callable[[int], int] = int,
    ) -> None:
        """`version` comes from `find_version`, and `symbol` gives an exported symbol's run-time address.

        `pid` is the id that the process has for itself, and `outer_id` turns its ids of threads into ours.
        """
        runtime = symbol("_PyRuntime")
        if runtime is None:
            raise UserError("The interpreter does not export _PyRuntime, so its frames cannot be read.")
        self.version = version
        self._runtime = runtime
        self._memory = Reader(memory)
        self.layout = with_published_offsets(
            layouts_for(self._memory, runtime)[version], self._memory, runtime
        )
        self._heap = Heap(self._memory, self.layout)
        self._threads = Threads(self._memory, self.layout, runtime, pid, outer_id)
        self._gil = Gil(self._memory, self.layout, runtime)
        self.world = World(self._memory, self.layout, runtime) if self.layout.is_free_threaded else None
        self.objects = Objects(self._heap)
        self.locks = Locks(self._heap)

    def initialized(self) -> bool:
        """Whether the runtime has finished starting and has not begun to finalise."""
        try:
            started = self._memory.integer(self._runtime + self.layout.runtime_initialized, 4)
            return bool(started) and not self._memory.integer(self._runtime + self.layout.runtime_finalizing)
        except Unreadable:
            return False

    def finalizing(self) -> bool:
        """Whether the runtime has begun to shut down, after which only one thread may take the GIL."""
        return any(self._memory.read_some(self._runtime + self.layout.runtime_finalizing, 8))

    def count(self) -> int:
        """The number of interpreters in the process."""
        return len(self._threads.interpreters())

    def threads(self) -> list[ThreadState]:
        """The thread states of all interpreters. An OS thread has one in each interpreter that it uses."""
        return self._threads.all()

    def frames(self, thread: ThreadState) -> list[Frame]:
        """The frames that `f_back` would give, innermost first.

        To 3.12 the evaluator links a CFrame a few instructions before it fills it in. A thread frozen just
        there may show no frames (3.11, 3.12), or anchors that are one entry too deep (3.10). For arm64, gcc
        orders the stores of later entry frames alike, and such a thread lacks its older frames.
        """
        self._heap.refresh()
        return StackWalk(self._heap, thread.address).frames()

    def locals(self, frame: Frame) -> list[tuple[str, int]]:
        self._heap.refresh()
        return frame_locals(self._heap, frame)

    def globals(self, frame: Frame) -> list[tuple[str, int]]:
        self._heap.refresh()
        return frame_globals(self._heap, frame)

    def main_ident(self) -> int:
        return self._memory.integer(self._runtime + self.layout.runtime_main_thread)

    def is_in_subinterpreter(self, tid: int) -> bool:
        """Whether a thread runs code of an interpreter other than the main one."""
        if len(self._threads.interpreters()) < 2:
            return False
        main = self._memory.read_some(self._runtime + self.layout.runtime_main_interpreter, 8)
        states = (state for state in self.threads() if state.tid == tid)
        owners = ((it, self._memory.read_some(it.address + self.layout.thread_interp, 8)) for it in states)
        return any(owner != main and self.frames(state) for state, owner in owners)

    def gil_holder(self) -> ThreadState | None:
        """Who holds the main interpreter's GIL, or None if it is not locked."""
        try:
            holder = self._gil.holder() if self.has_gil() else None
        except Unreadable:
            return None
        return None if holder is None else self._threads.at(holder)

    def has_gil(self) -> bool:
        """A free-threaded build has one during an extension's import, and if that or the user needs it."""
        return not self.world or any(self._memory.read_some(self.gil_range().start, 4))

    def attached(self) -> list[ThreadState]:
        """The threads that may run Python now. With a GIL, that is its holder."""
        if self.has_gil() or not self.world:
            return [holder] if (holder := self.gil_holder()) else []
        try:
            return [state for state in self.threads() if self.world.status(state.address) == Status.ATTACHED]
        except Unreadable:
            return []

    def world_stopper(self) -> ThreadState | None:
        """The thread that is stopping all others, or has done so."""
        try:
            stopper = self.world and self.world.stopper()
        except Unreadable:
            return None
        return self._threads.at(stopper[0]) if stopper else None

    def is_gil_wanted(self) -> bool:
        """Whether a waiting thread has asked the holder to give the GIL up at its next chance."""
        try:
            return self._gil.has_drop_request()
        except Unreadable:
            return False

    def gil_range(self) -> range:
        """The addresses of the main interpreter's GIL. Empty if it has none yet."""
        try:
            start = self._gil.address()
        except Unreadable:
            return range(0)
        return range(start, start + self.layout.gil_size) if start else range(0)

    def collecting(self) -> bool:
        """Whether a garbage collection is under way in any interpreter."""
        offset = self.layout.interp_collecting
        return any(
            any(self._memory.read_some(address + offset, 4)) for address in self._threads.interpreters()
        )

    def private_gil(self, thread: ThreadState | None) -> list[Patch]:
        """Hide the frozen threads' waits and drop requests from a caller. Who holds the GIL does not change.

        `thread` is None for a caller that has no thread state yet.
        """
        return self._gil.make_private(thread.address if thread else None)

    def looking_for_signals(self, thread: ThreadState) -> list[Patch]:
        """From 3.13 a signal's flag is in a byte that `private_gil` changes, so an undo may lose it."""
        return self._gil.looking_for_signals(thread.address)

    def main_thread(self, ident: int) -> list[Patch]:
        """Choose the thread that runs signal handlers and the main thread's pending calls. 0 is none."""
        return [Patch(self._runtime + self.layout.runtime_main_thread, ident.to_bytes(8, "little"))]
