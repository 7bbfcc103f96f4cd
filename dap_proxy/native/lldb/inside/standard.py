"""The types of libstdc++ and libc++. lldb's formatters find the items of containers."""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Iterator

import lldb

from .frames import Failure
from .shapes import Shape, decode, number, read, shape, underlying

MAPS = ("map", "multimap", "unordered_map", "unordered_multimap")
SETS = ("set", "multiset", "unordered_set", "unordered_multiset")
CONTAINERS = (*MAPS, *SETS, "vector", "deque", "list", "forward_list", "span", "array")
POINTERS = ("unique_ptr", "shared_ptr", "weak_ptr")

_FAMILY = re.compile(r"std::(?:__\w+::)?(\w+)<")
_WIDTHS = {"char": 1, "char8_t": 1, "char16_t": 2, "char32_t": 4, "wchar_t": 4}
_MOST_COUNTED = 1000


def character_width(kind: lldb.SBType) -> int:
    """0 unless it is a type for text. `uint8_t` and `int8_t` are not."""
    return _WIDTHS.get(underlying(kind).GetName(), 0)


def family(value: lldb.SBValue) -> str:
    """`vector` for any `std::vector`. Empty for a type outside the standard library."""
    kind = underlying(value.GetType())
    match = _FAMILY.match(kind.GetName() or "")
    if not match or shape(kind) is not Shape.STRUCT or not kind.GetName().endswith(">"):
        return ""
    return match[1]


def _member(value: lldb.SBValue, *path: str) -> lldb.SBValue:
    for name in path:
        value = value.GetNonSyntheticValue().GetChildMemberWithName(name)
    return value


def _formatted(value: lldb.SBValue) -> lldb.SBValue:
    value = lldb.SBValue(value)
    value.SetPreferSyntheticValue(True)
    return value


def _extent(value: lldb.SBValue) -> tuple[int | bytes, int, int] | None:
    """A string's characters or their address, its length, and the width of a character.

    Read by layout, since clang leaves the members of strings out of the debug information.
    """
    name, address = underlying(value.GetType()).GetName() or "", value.GetLoadAddress()
    match = re.fullmatch(r"std::(__\w+::)?basic_string(_view)?<(\w+)(,.*)?>", name)
    if not match or match[3] not in _WIDTHS:
        return None
    space, is_view, width = match[1], match[2], _WIDTHS[match[3]]
    size = 16 if is_view else 24 if space else 8
    if address != lldb.LLDB_INVALID_ADDRESS:
        content = read(value.GetProcess(), address, size)
    elif not (content := value.GetData().ReadRawData(lldb.SBError(), 0, size)):
        return None
    first, second, third = struct.unpack("3Q", content.ljust(24, b"\0"))
    if is_view:
        return (first, second, width) if space else (second, first, width)
    if space == "__cxx11::":
        return first, second, width
    if space:
        return (third, second, width) if first & 1 else (content[width:], (first & 0xFF) >> 1, width)
    # libstdc++'s old ABI has the length before the characters.
    return first, struct.unpack("Q", read(value.GetProcess(), (first - 24) % 2**64, 8))[0], width


def string(value: lldb.SBValue, most: int) -> str | None:
    """The first `most` characters, if it is a string or a view of one."""
    extent = _extent(value)
    if extent is None:
        return None
    place, length, width = extent
    size = min(length, most) * width
    return decode(place[:size] if isinstance(place, bytes) else read(value.GetProcess(), place, size), width)


def _elements(value: lldb.SBValue) -> lldb.SBValue:
    """What has the items as its children."""
    if family(value) == "array":
        return value.GetNonSyntheticValue().GetChildAtIndex(0)
    return _formatted(value)


def length(value: lldb.SBValue) -> int | None:
    """The number of items, if it is a container that can be read."""
    name = family(value)
    if name not in CONTAINERS:
        return None
    if (table := _member(value, "_M_h")).IsValid():
        return int(number(_member(table, "_M_element_count")))
    items = _elements(value)
    if name == "array":
        return int(items.GetNumChildren()) if shape(items.GetType()) is Shape.ARRAY else 0
    if not items.IsSynthetic():
        return None
    if name == "list" and (stored := _member(value, "_M_impl", "_M_node", "_M_size")).IsValid():
        return int(number(stored))
    return int(items.GetNumChildren(_MOST_COUNTED) if name == "forward_list" else items.GetNumChildren())


def size(value: lldb.SBValue) -> int | None:
    """What the method `size` would return."""
    extent = _extent(value)
    return extent[1] if extent else length(value)


def item(value: lldb.SBValue, index: int) -> lldb.SBValue:
    return _elements(value).GetChildAtIndex(index)


def _hashed_items(table: lldb.SBValue, start: int) -> Iterator[lldb.SBValue]:
    """lldb's formatter takes libstdc++'s hash tables for empty when gcc has compiled them."""
    kind = underlying(table.GetType()).GetTemplateArgumentType(1)
    if not kind.IsValid():
        raise Failure("lldb cannot read this container")
    # Before lldb 19, SBType does not tell its alignment.
    offset = max(8, kind.GetByteAlign() if hasattr(kind, "GetByteAlign") else 0)
    node = int(number(_member(table, "_M_before_begin", "_M_nxt")))
    while node:
        if start <= 0:
            yield table.CreateValueFromAddress("item", node + offset, kind)
        start -= 1
        (node,) = struct.unpack("Q", read(table.GetProcess(), node, 8))


def items(value: lldb.SBValue, start: int, stop: int) -> Iterator[lldb.SBValue]:
    """Those of an array or a container."""
    if (table := _member(value, "_M_h")).IsValid():
        return itertools.islice(_hashed_items(table, start), max(stop - start, 0))
    return map(_elements(value).GetChildAtIndex, range(start, stop))


def entry(pair: lldb.SBValue) -> tuple[lldb.SBValue, lldb.SBValue]:
    """The key and the value of a map's item."""
    key, mapped = _member(pair, "first"), _member(pair, "second")
    if not key.IsValid():
        raise Failure("lldb cannot read this map")
    return key, mapped


def held_pointer(value: lldb.SBValue) -> lldb.SBValue | None:
    """What `get` of a smart pointer returns."""
    if family(value) not in POINTERS:
        return None
    candidates = (_member(value, "_M_ptr"), _member(value, "__ptr_"), _formatted(value).GetChildAtIndex(0))
    return next((each for each in candidates if shape(each.GetType()) is Shape.POINTER), None)


def owners(value: lldb.SBValue) -> str:
    """The counts of a shared or weak pointer."""
    counts = _member(value, "_M_refcount", "_M_pi")
    names, bias = ("_M_use_count", "_M_weak_count"), 0
    if not counts.IsValid():
        counts, names, bias = _member(value, "__cntrl_"), ("__shared_owners_", "__shared_weak_owners_"), 1
    if not counts.IsValid():
        return ""
    if not number(counts):
        return " (empty)"
    fields = [_member(counts, name) for name in names]
    if not all(field.IsValid() for field in fields):
        return ""
    strong, weak = (number(field) + bias for field in fields)
    return f" (use count {strong}, weak count {weak - 1})" if strong else f" (expired, weak count {weak})"


def contained(value: lldb.SBValue) -> lldb.SBValue | None:
    """The value of an optional, if it has one."""
    if (payload := _member(value, "_M_payload")).IsValid():
        engaged, found = _member(payload, "_M_engaged"), _member(payload, "_M_payload", "_M_value")
    else:
        engaged, found = _member(value, "__engaged_"), _formatted(value).GetChildAtIndex(0)
    return found if number(engaged) else None


def parts(value: lldb.SBValue) -> list[lldb.SBValue] | None:
    """The children that lldb's formatter gives another type, such as a tuple, if there is one."""
    formatted = _formatted(value)
    if not formatted.IsSynthetic():
        return None
    return [formatted.GetChildAtIndex(index) for index in range(formatted.GetNumChildren(_MOST_COUNTED))]
