"""The attributes that an object stores: in slots, in a dict, or beside keys that its class keeps."""

import contextlib
import struct
from collections.abc import Iterator

from dap_proxy.cpython.containers import namespace_items, split_items
from dap_proxy.cpython.heap import OB_SIZE, Heap, Kind, Type
from dap_proxy.process.memory import Unreadable

_INLINE_VALUES = 1 << 2
_MANAGED_DICT = 1 << 4
# A free-threaded build has no links of the collector before an object, which is what its header gains.
_MANAGED_DICT_OFFSET = -24
_VALUES_OFFSET_3_11 = -32
_VALUES_VALID = 3

_MEMBER = struct.Struct("<Qi4xq16x")
_OBJECT_MEMBER_TYPES = (6, 16)
_MAX_MEMBERS = 4096


def attributes(heap: Heap, address: int, kind: Type, count: int) -> list[tuple[str, int]]:
    """The first `count` attributes, as far as they can be read."""
    found: list[tuple[str, int]] = []
    with contextlib.suppress(Unreadable):
        if kind.kind is Kind.EXCEPTION:
            found.append(("args", heap.memory.integer(address + heap.layout.exception_args)))
        for slot in _slots(heap, address, kind):
            found.append(slot)
    with contextlib.suppress(Unreadable):
        found += named(heap, _stored_items(heap, address, kind, count))
    return found[:count]


def named(heap: Heap, items: list[tuple[int, int]]) -> list[tuple[str, int]]:
    """The items whose keys are strings."""
    found = []
    for key, value in items:
        with contextlib.suppress(Unreadable):
            found.append((heap.string(key), value))
    return found


def _slots(heap: Heap, address: int, kind: Type) -> Iterator[tuple[str, int]]:
    lineage: list[Type] = []
    ancestor: Type | None = kind
    while ancestor is not None:
        lineage.append(ancestor)
        ancestor = ancestor.base
    remaining = _MAX_MEMBERS
    for owner in reversed(lineage):
        member = owner.members
        while member and remaining:
            name, member_type, offset = _MEMBER.unpack(heap.memory.read(member, _MEMBER.size))
            if not name:
                break
            if member_type in _OBJECT_MEMBER_TYPES and offset != kind.dict_offset:
                value = heap.memory.integer(address + offset)
                if value:
                    yield heap.c_string(name), value
            member += _MEMBER.size
            remaining -= 1


def _stored_items(heap: Heap, address: int, kind: Type, count: int) -> list[tuple[int, int]]:
    memory = heap.memory
    if heap.layout.minor >= 11 and kind.flags & _MANAGED_DICT:
        mapping, values = _managed_storage(heap, address, kind)
        if values:
            return split_items(heap, memory.integer(kind.address + heap.layout.type_shared_keys), values)[
                :count
            ]
    elif kind.dict_offset > 0:
        mapping = memory.integer(address + kind.dict_offset)
    elif kind.dict_offset < 0:
        # The offset counts from the end of an object of variable size.
        size = (
            kind.basic_size
            + abs(memory.integer(address + heap.shift + OB_SIZE, signed=True)) * kind.item_size
        )
        mapping = memory.integer(address + (size + 7 & ~7) + kind.dict_offset)
    else:
        mapping = 0
    return namespace_items(heap, mapping, count) if mapping else []


def _managed_storage(heap: Heap, address: int, kind: Type) -> tuple[int, int]:
    """The addresses of the instance's dict and of its bare values. At most one is not zero."""
    memory, minor = heap.memory, heap.layout.minor
    mapping = memory.integer(address + _MANAGED_DICT_OFFSET + heap.shift)
    if minor == 12:
        return (0, mapping + 1) if mapping & 1 else (mapping, 0)
    if mapping:
        return mapping, 0
    if minor == 11:
        return 0, memory.integer(address + _VALUES_OFFSET_3_11)
    values = address + kind.basic_size
    if kind.flags & _INLINE_VALUES and memory.integer(values + _VALUES_VALID, 1):
        return 0, values
    return 0, 0
