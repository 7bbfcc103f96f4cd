"""Python objects as a debugger shows them. No address, however wrong, makes these methods raise."""

import attrs

from dap_proxy.cpython import containers
from dap_proxy.cpython.attributes import attributes
from dap_proxy.cpython.heap import BODY, OB_TYPE, Heap, Kind, Type
from dap_proxy.cpython.slots import Slots
from dap_proxy.cpython.text import Printer, invalid
from dap_proxy.process.memory import Unreadable

_VALUE_ROOM = 2000
_KEY_ROOM = 200
_MAX_PAGE = 100_000
_CHECKED_ITEMS = 4096
_MOST_ATTRIBUTES = 1000


@attrs.frozen
class Description:
    type_name: str
    """Empty for NULL and for an invalid object."""
    text: str
    length: int | None
    """The number of items, for a container that pages by index."""
    expandable: bool


class Objects:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.slots = Slots(heap.memory, heap.shift)

    def body(self, address: int) -> int:
        """Where an object's own fields start, after the header that all objects have."""
        return address + self._heap.shift + BODY

    def is_object(self, address: int) -> bool:
        """Whether this is a live, fully built object, and so is all that its description shows of it."""
        heap = self._heap
        heap.refresh()
        printer = Printer(heap, _VALUE_ROOM)
        try:
            kind = heap.type_of(address)
            printer.text(address, kind)
            return printer.sound and not (
                kind.kind in containers.SEQUENCES and self._has_gap(address, kind.kind)
            )
        except Unreadable:
            return False

    def lineage(self, address: int) -> list[Type]:
        """An object's type, then the bases whose structs it extends. Empty if there is no object."""
        self._heap.refresh()
        try:
            found = [self._heap.type_of(address)]
        except Unreadable:
            return []
        while base := found[-1].base:
            found.append(base)
        return found

    def former_type(self, address: int) -> str:
        """The name of a dead object's type, which freeing leaves in place. Empty for anything else."""
        heap = self._heap
        heap.refresh()
        try:
            name = heap.type_at(heap.memory.integer(address + heap.shift + OB_TYPE)).name
        except Unreadable:
            return ""
        return "" if self.lineage(address) else name

    def is_linked_as_free(self, address: int) -> bool:
        """Whether an object's count has given way to the address of the allocator's next free block."""
        memory = self._heap.memory
        return bool(memory.read_some(int.from_bytes(memory.read_some(address, 8), "little"), 1))

    def _has_gap(self, address: int, kind: Kind) -> bool:
        """A sequence is filled from one end to the other, so an unfinished one has NULL at either."""
        last_page = max(0, containers.length(self._heap, address, kind) - _CHECKED_ITEMS)
        return any(
            0 in containers.sequence_items(self._heap, address, kind, start, _CHECKED_ITEMS)
            for start in {0, last_page}
        )

    def describe(self, address: int) -> Description:
        if not address:
            return Description("", "NULL", None, False)
        heap = self._heap
        heap.refresh()
        try:
            kind = heap.type_of(address)
            text = Printer(heap, _VALUE_ROOM).text(address, kind)
            if kind.kind in containers.CONTAINERS:
                length = containers.length(heap, address, kind.kind)
                return Description(kind.name, text, length, length > 0)
            return Description(kind.name, text, None, bool(attributes(heap, address, kind, 1)))
        except Unreadable:
            return Description("", invalid(address), None, False)

    def string(self, address: int) -> str:
        """The text of a str, as far as a traceback needs. Empty for any other object."""
        try:
            return self._heap.string(address, 1 << 16)
        except Unreadable:
            return ""

    def items(self, address: int) -> list[tuple[int, int]]:
        """The keys and values of a dict. Empty for any other object."""
        self._heap.refresh()
        try:
            return containers.namespace_items(self._heap, address)
        except Unreadable:
            return []

    def attributes(self, address: int) -> dict[str, int]:
        return dict(self.children(address, 0, _MOST_ATTRIBUTES))

    def children(self, address: int, start: int, count: int) -> list[tuple[str, int]]:
        """A page of a container's items, or of any other object's attributes, as names and addresses."""
        if start < 0 or count <= 0:
            return []
        count = min(count, _MAX_PAGE)
        heap = self._heap
        heap.refresh()
        try:
            kind = heap.type_of(address)
            if kind.kind in containers.MAPPINGS:
                pairs = containers.dict_items(heap, address, start, count)
                return [(Printer(heap, _KEY_ROOM).item(key), value) for key, value in pairs]
            if kind.kind in containers.SETS:
                items = containers.set_items(heap, address, start, count)
            elif kind.kind in containers.SEQUENCES:
                items = containers.sequence_items(heap, address, kind.kind, start, count)
            else:
                return attributes(heap, address, kind, min(start + count, _MAX_PAGE))[start:]
        except Unreadable:
            return []
        return [(str(index), item) for index, item in enumerate(items, start)]
