"""A thread's Python frames, each tied to the place on the C stack where the evaluator runs it."""

import contextlib
from collections.abc import Iterator

import attrs

from dap_proxy.cpython.heap import BYTES_DATA, Heap, Kind
from dap_proxy.cpython.layout import ABSENT
from dap_proxy.cpython.lines import line_at
from dap_proxy.cpython.reader import Corrupt, Reader, int_at, word_at
from dap_proxy.process.memory import Unreadable

# From 3.14 a frame's references carry tags in these bits.
TAG_BITS = 3
_OWNED_BY_GENERATOR = 1
# This owner and those above it mark the evaluator's entry frames, from 3.12.
OWNED_BY_EVALUATOR = 3
_YIELD_FROM = 72
_MAX_FRAMES = 2_000_000
_MAX_LINE_TABLE = 1 << 22


@attrs.frozen
class Frame:
    address: int
    code: int
    name: str
    qualname: str
    filename: str
    line: int
    """0 if the instruction has no line."""
    anchor: int
    """The C-stack address of the CFrame or entry frame of the evaluator entry that runs it, or 0."""


@attrs.frozen
class _Code:
    name: str
    qualname: str
    filename: str
    first_line: int
    line_table: bytes
    first_traceable: int
    """The byte offset at which a frame has finished setting itself up."""


def chain(memory: Reader, address: int, link: int, size: int, limit: int) -> Iterator[tuple[int, bytes]]:
    """The address and first `size` bytes of each node of a linked list, up to a bad pointer or a cycle."""
    seen: set[int] = set()
    while address and not address % 8 and address not in seen and len(seen) < limit:
        data = memory.read_some(address, size)
        if len(data) < size:
            return
        seen.add(address)
        yield address, data
        address = word_at(data, link)


def instruction_offset(heap: Heap, frame: bytes) -> int:
    """In bytes, from 3.11. In a free-threaded build each thread runs a copy of the bytecode."""
    layout = heap.layout
    code = word_at(frame, layout.frame_code) & ~TAG_BITS
    start = code + layout.code_instructions
    if layout.frame_copy != ABSENT and (copy := int_at(frame, layout.frame_copy)):
        start = heap.memory.integer(heap.memory.integer(code + layout.code_copies) + 8 * (1 + copy))
    return word_at(frame, layout.frame_instruction) - start


class StackWalk:
    """One reading of one thread's stack. What it remembers is true only while the thread stands still."""

    def __init__(self, heap: Heap, thread: int) -> None:
        self._heap = heap
        self._memory = heap.memory
        self._layout = heap.layout
        self._thread = thread
        self._codes: dict[int, _Code] = {}
        self._strings: dict[int, str] = {}

    def frames(self) -> list[Frame]:
        """Innermost first, as far as the chain is intact."""
        layout = self._layout
        if layout.minor == 10:
            return self._decode(self._by_order())
        try:
            if layout.thread_frame != ABSENT:
                return self._decode(
                    self._by_entry_frame(self._memory.integer(self._thread + layout.thread_frame))
                )
            cframes = self._cframes()
        except Unreadable:
            return []
        entries = [(word_at(data, layout.cframe_frame), address) for address, data in cframes]
        # A starting evaluator links its CFrame before it fills it in, and then the next one is the truth.
        for innermost, _ in entries[:2]:
            walk = (
                self._by_cframe(innermost, dict(entries))
                if layout.minor == 11
                else self._by_entry_frame(innermost)
            )
            if found := self._decode(walk):
                return found
        return []

    def _decode(self, walk: Iterator[tuple[int, bytes, int]]) -> list[Frame]:
        found = []
        with contextlib.suppress(Unreadable):
            for address, data, anchor in walk:
                if frame := self._frame(address, data, anchor):
                    found.append(frame)
        return found

    def _raw_frames(self, innermost: int) -> Iterator[tuple[int, bytes]]:
        layout = self._layout
        size = max(layout.frame_instruction + 8, layout.frame_owner + 1)
        return chain(self._memory, innermost, layout.frame_previous, size, _MAX_FRAMES)

    def _cframes(self) -> list[tuple[int, bytes]]:
        """Innermost first. The last is part of the thread state, and belongs to no evaluator entry."""
        link = self._layout.cframe_previous
        innermost = self._memory.integer(self._thread + self._layout.thread_cframe)
        return list(chain(self._memory, innermost, link, link + 8, _MAX_FRAMES))

    def _by_order(self) -> Iterator[tuple[int, bytes, int]]:
        """3.10: each frame has an evaluator entry of its own, whose CFrame does not point at it."""
        frames = list(self._raw_frames(self._memory.integer(self._thread + self._layout.thread_frame)))
        anchors = [address for address, _ in self._cframes()[:-1]]
        delegating = set()
        if len(frames) > len(anchors):
            delegating = {address for address, data in frames if self._is_delegating(data)}
        # A returning evaluator unlinks its CFrame before its frame.
        position = min(0, len(anchors) + len(delegating) - len(frames))
        for address, data in frames:
            yield address, data, anchors[position] if 0 <= position < len(anchors) else 0
            position += address not in delegating

    def _is_delegating(self, frame: bytes) -> bool:
        """Whether a 3.10 frame waits in `yield from`: `throw` links such a frame without running it."""
        layout = self._layout
        try:
            bytecode = self._memory.integer(word_at(frame, layout.frame_code) + layout.code_bytecode)
            following = 2 * (int_at(frame, layout.frame_instruction) + 1)
            return self._memory.integer(bytecode + BYTES_DATA + following, 1) == _YIELD_FROM
        except Unreadable:
            return False

    def _by_cframe(self, innermost: int, cframes: dict[int, int]) -> Iterator[tuple[int, bytes, int]]:
        """3.11: each CFrame points at the innermost of the frames that it runs."""
        anchor = 0
        for address, data in self._raw_frames(innermost):
            anchor = cframes.get(address, anchor)
            yield address, data, anchor

    def _by_entry_frame(self, innermost: int) -> Iterator[tuple[int, bytes, int]]:
        """From 3.12: each entry puts a frame of its own, on the C stack, below those that it runs."""
        layout, memory = self._layout, self._memory
        base = (
            0
            if layout.thread_base_frame == ABSENT
            else memory.integer(self._thread + layout.thread_base_frame)
        )
        waiting: list[tuple[int, bytes]] = []
        for address, data in self._raw_frames(innermost):
            if data[layout.frame_owner] < OWNED_BY_EVALUATOR:
                waiting.append((address, data))
            elif address != base:
                yield from ((*frame, address) for frame in waiting)
                waiting = []
        yield from ((*frame, 0) for frame in waiting)

    def _frame(self, address: int, data: bytes, anchor: int) -> Frame | None:
        """None for a frame that Python hides because it has not begun, as its own shims never do."""
        layout = self._layout
        code_address = word_at(data, layout.frame_code) & ~TAG_BITS
        code = self._code(code_address)
        if layout.minor == 10:
            offset = 2 * int_at(data, layout.frame_instruction)
        else:
            offset = instruction_offset(self._heap, data)
            if offset < code.first_traceable and data[layout.frame_owner] != _OWNED_BY_GENERATOR:
                return None
        line = line_at(code.line_table, layout.minor, code.first_line, offset)
        return Frame(address, code_address, code.name, code.qualname, code.filename, line, anchor)

    def _code(self, address: int) -> _Code:
        if known := self._codes.get(address):
            return known
        layout = self._layout
        data = self._memory.read(address, max(layout.code_line_table + 8, layout.code_instructions))
        if self._heap.type_in(data, address).kind is not Kind.CODE:
            raise Corrupt(address)
        try:
            line_table = self._heap.byte_string(word_at(data, layout.code_line_table), _MAX_LINE_TABLE)
        except Unreadable:
            line_table = b""
        code = self._codes[address] = _Code(
            self._string(word_at(data, layout.code_name)),
            self._string(word_at(data, layout.code_qualname)),
            self._string(word_at(data, layout.code_filename)),
            int_at(data, layout.code_first_line),
            line_table,
            0 if layout.minor == 10 else 2 * int_at(data, layout.code_first_traceable),
        )
        return code

    def _string(self, address: int) -> str:
        if address not in self._strings:
            try:
                self._strings[address] = self._heap.string(address)
            except Unreadable:
                self._strings[address] = "<invalid object>"
        return self._strings[address]
