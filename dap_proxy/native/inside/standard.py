"""The types of libstdc++, libc++ and Rust's library that are read by their members.

Node-based containers are left to the debugger's own printers.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from . import texts
from .datum import Contents, Datum, Failure, Form, Shape, Slice

MAPS = ("map", "multimap", "unordered_map", "unordered_multimap")
SETS = ("set", "multiset", "unordered_set", "unordered_multiset")
SEQUENCES = ("vector", "deque", "list", "forward_list", "span", "array")
POINTERS = ("unique_ptr", "shared_ptr", "weak_ptr")

_FAMILY = re.compile(r"std::(?:__\w+::)?(\w+)<.*>")
_RUST_VECTOR = re.compile(r"alloc::vec::Vec<.*>")
_STRING = re.compile(r"std::(__\w+::)?basic_string<")
# The classes that stand for one member, with its paths in libstdc++ and in libc++.
_WRAPPERS = {
    "atomic": ("_M_i", "_M_fp", "_M_base._M_i", "_M_b._M_p", "__a_.__a_value"),
    "reference_wrapper": ("_M_data", "__f_"),
    "c10::OptionalArrayRef": ("wrapped_opt_array_ref",),
}
_ADAPTERS = ("stack", "queue", "priority_queue")
_MOST_ITEMS = 1 << 40


def family(tag: str) -> str:
    """`vector` for any `std::vector`. Empty for a type outside the standard library."""
    match = _FAMILY.fullmatch(tag)
    return match[1] if match else ""


def form_of(tag: str) -> Form | None:
    name = family(tag)
    return (
        Form.MAP
        if name in MAPS
        else Form.SET
        if name in SETS
        else Form.SEQUENCE
        if name in SEQUENCES
        else None
    )


def member(datum: Datum | None, *path: str) -> Datum | None:
    """Looks into bases and anonymous members too."""
    if datum is None or not path:
        return datum
    fields = list(datum.fields())
    own = [field.value for field in fields if field.name == path[0] and not field.is_base]
    inner = (member(field.value, path[0]) for field in fields if field.is_base or not field.name)
    return member(own[0] if own else next(filter(None, inner), None), *path[1:])


def pointers(datum: Datum) -> Iterator[Datum]:
    if datum.shape is Shape.POINTER:
        yield datum
    for field in datum.fields() if datum.shape is Shape.STRUCT else ():
        yield from pointers(field.value)


def held_pointer(datum: Datum) -> Datum | None:
    """What `get` of a smart pointer returns."""
    if family(datum.tag) not in POINTERS:
        return None
    if both := member(datum, "_M_t"):
        # libstdc++'s unique_ptr has the deleter first.
        return next(reversed(list(pointers(both))), None)
    return next(pointers(member(datum, "_M_ptr") or member(datum, "__ptr_") or datum), None)


def _use_count(datum: Datum) -> int | None:
    """None unless it is a shared or a weak pointer that has a control block."""
    if (block := member(datum, "_M_refcount", "_M_pi")) and (address := int(block.number())):
        return int.from_bytes(datum.read(address + 8, 4), "little", signed=True)
    if (block := member(datum, "__cntrl_")) and (address := int(block.number())):
        return int.from_bytes(datum.read(address + 8, 8), "little", signed=True) + 1
    return None


def _smart_pointer(datum: Datum) -> Contents | None:
    pointer, count = held_pointer(datum), _use_count(datum)
    if pointer is None:
        return None
    held = [] if count == 0 else [("get()", pointer)]
    remark = "" if count is None else f"(use count {count})" if count else "(expired)"
    if re.match(r"[^<]*<[^<,]*\[\]", datum.tag):
        remark = f"(the first of an array) {remark}".strip()
    return Contents(Form.SMART_POINTER, lambda start: iter(held[start:]), remark=remark)


def _optional(datum: Datum) -> Contents | None:
    engaged = member(datum, "_M_payload", "_M_engaged") or member(datum, "__engaged_")
    value = member(datum, "_M_payload", "_M_payload", "_M_value") or member(datum, "__val_")
    if not (engaged and value):
        return None
    held = [("[contained value]", value)] if engaged.number() else []
    return Contents(Form.OPTIONAL, lambda start: iter(held[start:]))


def _holding(value: Datum | None) -> Contents | None:
    held = [("[contained value]", value)] if value else []
    return Contents(Form.OPTIONAL, lambda start: iter(held[start:])) if held else None


def _wrapper(datum: Datum, name: str) -> Contents | None:
    inner = next(filter(None, (member(datum, *path.split(".")) for path in _WRAPPERS[name])), None)
    if inner and family(inner.tag) == "optional":
        return _optional(inner)
    return _holding(inner.element(0) if inner and name == "reference_wrapper" else inner)


def _valarray(datum: Datum) -> Contents | None:
    data, size = member(datum, "_M_data"), member(datum, "_M_size")
    return _counted(data, int(size.number())) if data and size else _vector(datum)


def _rust_option(datum: Datum) -> Contents | None:
    """A Rust enum has one field, which is named after the variant that it holds."""
    name, variant, _ = next(datum.fields(), ("", None, False))
    held = [("[contained value]", it) for it in [member(variant, "__0")] if it and name == "Some"]
    return (
        Contents(Form.OPTIONAL, lambda start: iter(held[start:]), remark="None")
        if held or name == "None"
        else None
    )


def _counted(pointer: Datum, length: int) -> Contents:
    if not 0 <= length < _MOST_ITEMS:
        raise Failure("not a valid vector")
    return Slice(pointer, length).contents()


def _vector(datum: Datum) -> Contents | None:
    start = member(datum, "_M_impl", "_M_start") or member(datum, "__begin_")
    end = member(datum, "_M_impl", "_M_finish") or member(datum, "__end_")
    first = start and start.element(0)
    # A vector<bool> has no such pointers.
    if not (start and end and first and first.size):
        return None
    return _counted(start, int(end.number() - start.number()) // first.size)


def _rust_parts(vector: Datum | None) -> tuple[int, int] | None:
    """The address and the count. The names of the members between differ from release to release."""
    buffer, length = member(vector, "buf"), member(vector, "len")
    pointer = buffer and next(pointers(buffer), None)
    return (int(pointer.number()), int(length.number())) if pointer and length else None


def string(datum: Datum, most: int) -> str | None:
    """The first `most` characters, if it is a string of C, C++ or Rust."""
    if datum.tag == "alloc::string::String" and (parts := _rust_parts(member(datum, "vec"))):
        return texts.counted(datum, *parts, 1, most)
    if datum.tag == "&str" and (data := member(datum, "data_ptr")) and (length := member(datum, "length")):
        return texts.counted(datum, int(data.number()), int(length.number()), 1, most)
    found = texts.string(datum, most)
    if found is None and datum.shape is Shape.STRUCT and any(map(_STRING.match, datum.layout()[1:2])):
        # A class that adds nothing to the string that it derives from.
        base, *others = itertools.islice(datum.fields(), 2)
        return texts.string(base.value, most) if base.is_base and not others else None
    return found


def contents(datum: Datum) -> Contents | None:
    name, found = family(datum.tag), None
    if name == "vector":
        found = _vector(datum)
    elif name == "array":
        elements = next((field.value for field in datum.fields()), None)
        is_array = elements and elements.shape is Shape.ARRAY
        found = (
            elements.contents() if elements and is_array else Contents(Form.SEQUENCE, lambda _: iter(()), 0)
        )
    elif name == "optional":
        found = _optional(datum)
    elif (wrapper := name or datum.tag.partition("<")[0]) in _WRAPPERS:
        found = _wrapper(datum, wrapper)
    elif name in _ADAPTERS and (inner := member(datum, "c")) and (items_of := contents(inner)):
        found = items_of._replace(is_indexable=False)
    elif name == "valarray":
        found = _valarray(datum)
    elif name == "variant" and (printed := datum.contents()):
        found = _holding(next((item for _, item in printed.items(0)), None))
    elif datum.tag.startswith("core::option::Option<"):
        found = _rust_option(datum)
    elif name in POINTERS:
        found = _smart_pointer(datum)
    elif name == "tuple" and (printed := datum.contents()):
        # Some printers count from 1.
        items = printed.items
        found = Contents(Form.PARTS, lambda start: ((None, item) for _, item in items(start)))
    elif _RUST_VECTOR.fullmatch(datum.tag) and (parts := _rust_parts(datum)):
        found = _counted(datum.pointer_to_argument(parts[0]), parts[1])._replace(is_indexable=False)
    elif re.fullmatch(r"&(mut )?\[.*\]", datum.tag):
        data, length = member(datum, "data_ptr"), member(datum, "length")
        found = _counted(data, int(length.number())) if data and length else None
    return found or (None if name == "pair" else datum.contents())
