"""The exception that native code has set on a thread, and that Python has yet to see."""

from dap_proxy.cpython.heap import LOCAL_COUNT, OB_SIZE, OB_TYPE
from dap_proxy.cpython.layout import Layout
from dap_proxy.cpython.threads import ThreadState
from dap_proxy.process.memory import Memory

# PyThreadState's `curexc_value`, and from 3.12 its `current_exception`.
_VALUE = {10: 96, 11: 104, 12: 96, 13: 112, 14: 112, 15: 136}
_ARGUMENTS = 24
_TUPLE, _STR, _EXCEPTION = 1 << 26, 1 << 28, 1 << 30
MOST_ARGUMENTS = 8


class PendingError:
    """Its methods raise Unreadable."""

    def __init__(self, memory: Memory, layout: Layout, thread: ThreadState) -> None:
        self._memory = memory
        self._layout = layout
        self._field = thread.address + _VALUE[layout.minor]

    def is_set(self) -> bool:
        # To 3.11 the type comes first, and the value may be absent.
        return bool(self._memory.integer(self._field - 8 * (self._layout.minor < 12)))

    def new_message(self) -> int | None:
        """The address of its message, if that was made for it and it has passed through no Python frame."""
        word, minor, shift = self._memory.integer, self._layout.minor, self._layout.shift
        value = word(self._field)
        if not value or (minor < 12 and word(self._field + 8)):
            return None
        if self._is(value, _EXCEPTION):
            if word(value + shift + (32 if minor == 10 else 40)):
                return None
            value = word(value + shift + _ARGUMENTS)
        arguments = [value]
        if self._is(value, _TUPLE):
            count = min(word(value + shift + OB_SIZE), MOST_ARGUMENTS)
            arguments = [word(value + self._layout.tuple_items + 8 * index) for index in range(count)]
        return next(
            (each for each in arguments if self._is(each, _STR) and word(self.count_of(each), 4) == 1), None
        )

    def count_of(self, address: int) -> int:
        """Where an object that this thread has made counts its references, in 32 bits."""
        return address + LOCAL_COUNT * self._layout.is_free_threaded

    def _is(self, address: int, flag: int) -> bool:
        word = self._memory.integer
        return bool(word(word(address + self._layout.shift + OB_TYPE) + self._layout.type_flags) & flag)
