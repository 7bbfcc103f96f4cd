"""The runtime's interpreters and their thread states."""

from collections.abc import Callable

import attrs

from dap_proxy.arch import cpu
from dap_proxy.cpython.frames import chain
from dap_proxy.cpython.layout import ABSENT, Layout
from dap_proxy.cpython.reader import Reader, int_at, word_at
from dap_proxy.process.memory import Unreadable

_MAX_INTERPRETERS = 1024
_MAX_THREADS = 1 << 16
# The part of `struct pthread` in which to look for the thread id: what comes before holds small flags.
_TID_SEARCH = range(32, 1024, 4)


@attrs.frozen
class ThreadState:
    """`ident` and `tid` are 0 in a state made for a thread that has not started yet."""

    address: int
    ident: int
    tid: int


class Threads:
    def __init__(
        self, memory: Reader, layout: Layout, runtime: int, pid: int | None, outer_id: Callable[[int], int]
    ) -> None:
        self._outer_id = outer_id
        self._memory = memory
        self._layout = layout
        self._runtime = runtime
        self._pid = pid
        self._tid_offset: int | None = None
        self._size = max(layout.thread_ident, layout.thread_tid, layout.thread_use_count) + 8

    def interpreters(self) -> list[int]:
        first = self._word(self._runtime + self._layout.runtime_interpreters)
        link = self._layout.interp_next
        return [address for address, _ in chain(self._memory, first, link, link + 8, _MAX_INTERPRETERS)]

    def all(self) -> list[ThreadState]:
        layout = self._layout
        found: list[ThreadState] = []
        for interpreter in self.interpreters():
            first = self._word(interpreter + layout.interp_threads)
            nodes = list(
                chain(self._memory, first, layout.thread_next, self._size, _MAX_THREADS - len(found))
            )
            in_use = {word_at(data, layout.thread_ident) for _, data in nodes if not self._is_unused(data)}
            for address, data in nodes:
                # To 3.11, a new thread's state bears the ids of its creator until the thread starts.
                unstarted = self._is_unused(data) and word_at(data, layout.thread_ident) in in_use
                found.append(ThreadState(address, 0, 0) if unstarted else self._decode(address, data))
        return found

    def at(self, address: int) -> ThreadState:
        data = self._memory.read_some(address, self._size)
        return self._decode(address, data) if len(data) == self._size else ThreadState(address, 0, 0)

    def _is_unused(self, data: bytes) -> bool:
        return self._layout.thread_use_count != ABSENT and not int_at(data, self._layout.thread_use_count)

    def _decode(self, address: int, data: bytes) -> ThreadState:
        ident = word_at(data, self._layout.thread_ident)
        if self._layout.thread_tid != ABSENT:
            tid = word_at(data, self._layout.thread_tid)
        else:
            tid = self._word(ident + self._find_tid_offset(), 4) if ident else 0
        return ThreadState(address, ident, self._outer_id(tid))

    def _find_tid_offset(self) -> int:
        """Where `struct pthread` keeps the thread id. The main thread's is the pid."""
        if self._tid_offset is None and self._pid is not None:
            main = self._word(self._runtime + self._layout.runtime_main_thread)
            data = self._memory.read_some(main, _TID_SEARCH.stop)
            offsets = (offset for offset in (cpu.THREAD_ID_OFFSET, *_TID_SEARCH) if offset + 4 <= len(data))
            self._tid_offset = next((offset for offset in offsets if int_at(data, offset) == self._pid), None)
        return self._tid_offset or cpu.THREAD_ID_OFFSET

    def _word(self, address: int, size: int = 8) -> int:
        try:
            return self._memory.integer(address, size)
        except Unreadable:
            return 0
