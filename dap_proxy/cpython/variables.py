"""The variables of a frame, as names and object addresses."""

import contextlib
from collections.abc import Iterator

from dap_proxy.cpython.attributes import named
from dap_proxy.cpython.containers import namespace_items, sequence_items
from dap_proxy.cpython.frames import TAG_BITS, Frame
from dap_proxy.cpython.heap import BODY, Heap, Kind
from dap_proxy.cpython.reader import Corrupt
from dap_proxy.process.memory import Unreadable

_CO_OPTIMIZED = 1
# Bits of `co_localspluskinds`. A hidden variable belongs to a comprehension inlined in a module or class.
_HIDDEN = 0x10
_PLAIN = 0x20
_CELL_OR_FREE = 0xC0
_MAX_VARIABLES = 1 << 16


def frame_globals(heap: Heap, frame: Frame) -> list[tuple[str, int]]:
    return _namespace(heap, frame.address + heap.layout.frame_globals)


def frame_locals(heap: Heap, frame: Frame) -> list[tuple[str, int]]:
    found: dict[str, int] = {}
    with contextlib.suppress(Unreadable):
        is_function = heap.memory.integer(frame.code + heap.layout.code_flags, 4) & _CO_OPTIMIZED
        if not is_function:
            found.update(_namespace(heap, frame.address + heap.layout.frame_locals))
        # A comprehension's variable comes before the free variable that it shadows.
        seen = set()
        for name, kind, value in _bound_slots(heap, frame):
            if (is_function or kind & _HIDDEN) and name not in seen:
                seen.add(name)
                found[name] = value
    return list(found.items())


def _namespace(heap: Heap, pointer: int) -> list[tuple[str, int]]:
    try:
        return named(heap, namespace_items(heap, heap.memory.integer(pointer)))
    except Unreadable:
        return []


def _bound_slots(heap: Heap, frame: Frame) -> Iterator[tuple[str, int, int]]:
    slots = _slots(heap, frame.code)
    references = heap.memory.words(frame.address + heap.layout.frame_variables, len(slots))
    for (name, kind), reference in zip(slots, references, strict=True):
        # With both tag bits set, the reference is a bare integer and not an object.
        value = 0 if reference & TAG_BITS == TAG_BITS else reference & ~TAG_BITS
        if value and kind & _CELL_OR_FREE:
            with contextlib.suppress(Unreadable):
                if heap.type_of(value).kind is Kind.CELL:
                    value = heap.memory.integer(value + heap.shift + BODY)
        if value:
            yield heap.string(name), kind, value


def _slots(heap: Heap, code: int) -> list[tuple[int, int]]:
    """The address of the name, and the kind, of each of the code's variables."""
    layout = heap.layout
    names = _tuple(heap, code + layout.code_names)
    if layout.minor == 10:
        cells = _tuple(heap, code + layout.code_cell_names) + _tuple(heap, code + layout.code_free_names)
        return [(name, _PLAIN) for name in names] + [(name, _CELL_OR_FREE) for name in cells]
    kinds = heap.byte_string(heap.memory.integer(code + layout.code_kinds), _MAX_VARIABLES)
    return list(zip(names, kinds, strict=False))


def _tuple(heap: Heap, pointer: int) -> list[int]:
    address = heap.memory.integer(pointer)
    if heap.type_of(address).kind is not Kind.TUPLE:
        raise Corrupt(address)
    return sequence_items(heap, address, Kind.TUPLE, 0, _MAX_VARIABLES)
