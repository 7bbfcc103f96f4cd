"""Values as `native.records.Value` has them, in the words that gdb uses."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import struct
from collections.abc import Iterator
from typing import Any

import lldb

from . import standard
from .arithmetic import data
from .frames import Failure
from .shapes import (
    Shape,
    check_readable,
    decode,
    number,
    quoted,
    read_terminated,
    referent,
    shape,
    underlying,
)

_Child = tuple[str, lldb.SBValue, "str | None"]
_PREVIEW_ITEMS, _PREVIEW_DEPTH, _PREVIEW_TEXT, _MOST_TEXT, _MOST_SEARCHED = 10, 3, 200, 4000, 10_000


def _most_derived(value: lldb.SBValue) -> lldb.SBValue:
    kind = value.GetType().GetCanonicalType()
    target = kind.GetDereferencedType() if kind.IsReferenceType() else kind.GetPointeeType()
    if target.IsValid() and target.IsPolymorphicClass():
        dynamic = value.GetDynamicValue(lldb.eDynamicDontRunTarget)
        if dynamic.IsValid() and dynamic.GetError().Success():
            value = dynamic
    return referent(value)


def _bases(kind: lldb.SBType) -> list[lldb.SBTypeMember]:
    return [kind.GetDirectBaseClassAtIndex(index) for index in range(kind.GetNumberOfDirectBaseClasses())]


def _members(kind: lldb.SBType) -> list[lldb.SBTypeMember]:
    return [kind.GetFieldAtIndex(index) for index in range(kind.GetNumberOfFields())]


def _layout(kind: lldb.SBType) -> list[str]:
    names = []
    while shape(kind) is Shape.STRUCT and kind.GetTypeClass() != lldb.eTypeClassUnion:
        names.append(kind.GetName() or "")
        candidates = [*_bases(kind), *([kind.GetFieldAtIndex(0)] if kind.GetNumberOfFields() else [])]
        first = [
            each for each in candidates if not each.GetOffsetInBits() and each.GetType().GetByteSize() > 1
        ]
        if not first:
            break
        kind = underlying(first[0].GetType())
    return names


def member_names(kind: lldb.SBType) -> list[str]:
    kind = underlying(kind)
    if kind.IsPointerType() or kind.IsReferenceType():
        return member_names(kind.GetPointeeType() if kind.IsPointerType() else kind.GetDereferencedType())
    names = [name for base in _bases(kind) for name in member_names(base.GetType())]
    for member in _members(kind):
        names += [member.GetName()] if member.GetName() else member_names(member.GetType())
    return names


# Children


def _fields(value: lldb.SBValue, owner: str | None, hiding: frozenset[str] = frozenset()) -> Iterator[_Child]:
    """A member that a derived class hides is named with its class."""
    value = value.GetNonSyntheticValue()
    own = {member.GetName() for member in _members(underlying(value.GetType()))}
    for child in map(value.GetChildAtIndex, range(value.GetNumChildren())):
        name = child.GetName()
        if name and name in own:
            name = f"{underlying(value.GetType()).GetName()}::{name}" if name in hiding else name
            yield name, child, owner and owner + name
        else:
            yield from _fields(child, owner, hiding | own)


def _length(value: lldb.SBValue) -> int | None:
    if shape(value.GetType()) is Shape.ARRAY:
        return int(value.GetNonSyntheticValue().GetNumChildren())
    return standard.length(value)


def _is_plain_struct(value: lldb.SBValue) -> bool:
    return shape(value.GetType()) is Shape.STRUCT and standard.family(value) in ("", "pair")


def _children(value: lldb.SBValue, path: str | None, start: int) -> Iterator[_Child]:
    family, length = standard.family(value), _length(value)
    if length is not None:
        for index, item in enumerate(standard.items(value, start, length), start):
            if family in standard.MAPS:
                key, item = standard.entry(item)
                yield f"[{_preview(key, _PREVIEW_DEPTH)}]", item, None
            else:
                yield (
                    f"[{index}]",
                    item,
                    path and f"{path}[{index}]" if family in ("", "vector", "array") else None,
                )
        return
    found: Any
    if shape(value.GetType()) is Shape.POINTER:
        target = value.GetNonSyntheticValue().Dereference()
        found = [("*" + (path or ""), target, path and f"(*{path})")]
        found = _fields(target, path and path + "->") if _is_plain_struct(target) else found
    elif (pointer := standard.held_pointer(value)) is not None:
        found = [("get()", pointer, None)]
    elif family == "optional":
        contained = standard.contained(value)
        found = [] if contained is None else [("[contained value]", contained, None)]
    elif family != "pair" and (parts := standard.parts(value)) is not None:
        found = [(part.GetName() or "", part, None) for part in parts]
    elif family == "tuple":
        # libstdc++ nests the last element deepest.
        elements = reversed([element for _, element, _ in _fields(value, None)])
        found = [(f"[{index}]", element, None) for index, element in enumerate(elements)]
    else:
        found = _fields(value, path and path + ".")
    yield from itertools.islice(found, start, None)


# Texts


def _string(value: lldb.SBValue, most: int) -> str | None:
    kind = underlying(value.GetType())
    form = shape(kind)
    if form is Shape.POINTER and (width := standard.character_width(kind.GetPointeeType())):
        address = int(number(value))
        return read_terminated(value.GetProcess(), address, width, most) if address else None
    if form is Shape.ARRAY and (width := standard.character_width(kind.GetArrayElementType())):
        content = value.GetData().ReadRawData(lldb.SBError(), 0, min(value.GetByteSize(), most * width) or 1)
        return decode(content or b"", width).partition("\0")[0]
    return standard.string(value, most) if form is Shape.STRUCT else None


def _quoted(text: str, most: int) -> str:
    return quoted(text[:most]) + ("..." if len(text) > most else "")


def _real(value: float, size: int) -> str:
    """The shortest text that reads back as the same number."""
    if size == 4 and math.isfinite(value):
        shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        value = next((each for each in shorter if abs(each) < 3.4e38 and _as_single(each) == value), value)
    return repr(value).removesuffix(".0")


def _as_single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def _scalar(value: lldb.SBValue, hexadecimal: bool) -> str:
    kind, size = underlying(value.GetType()), value.GetByteSize()
    form = shape(kind)
    if form is Shape.OTHER:
        check_readable(value)
        return str(value.GetValue() or value.GetSummary() or "{...}")
    content = number(value)
    if isinstance(content, float):
        return _real(content, size)
    if form is Shape.BOOL:
        return {0: "false", 1: "true"}.get(content, str(content))
    if form is Shape.POINTER or hexadecimal:
        return hex(content % 2 ** (8 * size))
    if form is Shape.ENUM:
        name = value.GetValue() or str(content)
        scope = kind.GetName() if kind.IsScopedEnumerationType() else kind.GetName().rpartition("::")[0]
        return f"{scope}::{name}" if scope and name.isidentifier() else name
    if size == 1:
        character = quoted(decode(bytes([content % 256]), 1))[1:-1]
        return f"{content} '" + {"'": "\\'", '\\"': '"'}.get(character, character) + "'"
    return str(content)


def _heading(value: lldb.SBValue, length: int | None) -> str:
    family = standard.family(value)
    if family in ("vector", "span"):
        return f"std::{family} of length {length}" if length is not None else ""
    if length is not None and family not in ("", "array"):
        return f"std::{family} with {length} element{'' if length == 1 else 's'}"
    if family in (*standard.POINTERS, "optional"):
        held = underlying(value.GetType()).GetTemplateArgumentType(0).GetDisplayTypeName()
        return f"std::{family}<{held}>{standard.owners(value)}"
    return ""


def _text(value: lldb.SBValue, depth: int, hexadecimal: bool = False) -> str:
    if shape(value.GetType()) not in (Shape.STRUCT, Shape.ARRAY):
        return _scalar(value, hexadecimal)
    if not underlying(value.GetType()).IsTypeComplete():
        return "<incomplete type>"
    length = _length(value)
    heading = _heading(value, length)
    if not heading and not standard.family(value) and (summary := value.GetSummary()):
        return str(summary)
    if not depth:
        return heading or "{...}"
    is_numbered = length is not None and standard.family(value) not in standard.MAPS
    parts: list[str] = []
    for name, child, _ in _children(value, None, 0):
        if (length and len(parts) == _PREVIEW_ITEMS) or sum(map(len, parts)) > _PREVIEW_TEXT:
            parts[-1] += "..."
            break
        parts.append(("" if is_numbered else f"{name} = ") + _preview(child, depth - 1))
    if heading and not parts:
        return heading + (" [no contained value]" if standard.family(value) == "optional" else "")
    return (heading and heading + " = ") + "{" + ", ".join(parts) + "}"


def _preview(value: lldb.SBValue, depth: int) -> str:
    try:
        value = referent(value)
        text = _string(value, _PREVIEW_TEXT + 1)
        return _text(value, depth) if text is None else _quoted(text, _PREVIEW_TEXT)
    except Failure as error:
        return f"<{error}>"


class Values:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._open: dict[int, tuple[lldb.SBValue, str | None]] = {}

    def forget(self) -> None:
        self._open.clear()

    @contextlib.contextmanager
    def pinning(self) -> Iterator[None]:
        """The values that are opened meanwhile outlive their frame."""
        before = len(self._open)
        yield
        for reference, (value, path) in list(self._open.items())[before:]:
            target, kind, address = value.GetTarget(), value.GetType(), value.GetLoadAddress()
            if shape(kind) is Shape.POINTER:
                value = target.CreateValueFromData("value", data(struct.pack("Q", number(value))), kind)
            elif address == lldb.LLDB_INVALID_ADDRESS:
                value = target.CreateValueFromData("value", value.GetData(), kind)
            else:
                value = target.CreateValueFromAddress("value", target.ResolveLoadAddress(address), kind)
            self._open[reference] = value, path

    def describe(
        self, name: str, value: lldb.SBValue, expression: str | None, hexadecimal: bool
    ) -> dict[str, Any]:
        if not value.GetType().IsValid():
            is_void = value.GetError().GetError() == 0x1001
            return {"name": name, "text": "void" if is_void else f"<{value.GetError().GetCString()}>"}
        record: dict[str, Any] = {"name": name, "type": value.GetDisplayTypeName(), "expression": expression}
        try:
            self._fill(record, _most_derived(value), hexadecimal)
        except (Failure, ValueError, TypeError, OverflowError) as error:
            record["text"] = f"<{error}>"
        return record

    def _fill(self, record: dict[str, Any], value: lldb.SBValue, hexadecimal: bool) -> None:
        kind = target = underlying(value.GetType())
        form, address = shape(kind), value.GetLoadAddress()
        # For a value in a register, lldb gives its contents as its address.
        if not (value.GetLocation() or "").startswith("0x"):
            address = lldb.LLDB_INVALID_ADDRESS
        if kind.IsTypeComplete() and kind.GetByteSize():
            check_readable(value)
        record.update(
            size=kind.GetByteSize(), address=None if address == lldb.LLDB_INVALID_ADDRESS else address
        )
        if form is Shape.POINTER:
            record.update(pointer=number(value), type=value.GetDisplayTypeName())
            target = underlying(kind.GetPointeeType())
        record["layout"] = _layout(target)
        if (text := _string(value, _MOST_TEXT + 1)) is not None:
            record["text"] = _quoted(text, _MOST_TEXT)
            if len(text) <= _MOST_TEXT:
                record["plain"] = re.sub("[\udc80-\udcff]", "\ufffd", text)
            if form is Shape.ARRAY:
                # It may be a buffer, with more after a NUL.
                self._make_open(record, value)
            return
        is_opaque = target.GetBasicType() == lldb.eBasicTypeVoid or target.IsFunctionType()
        if form in (Shape.STRUCT, Shape.ARRAY) or (record.get("pointer") and not is_opaque):
            self._make_open(record, value)
        elif form in (Shape.INTEGER, Shape.ENUM, Shape.FLOAT, Shape.BOOL):
            record["plain"] = bool(number(value)) if form is Shape.BOOL else number(value)
        if form is Shape.ARRAY and kind.GetByteSize() > 4096:
            record["text"] = f"{{...}} ({record['length']} elements)"
        else:
            text = _text(value, _PREVIEW_DEPTH, hexadecimal)
            record["text"] = text if len(text) <= _PREVIEW_TEXT else text[:_PREVIEW_TEXT] + "..."

    def _make_open(self, record: dict[str, Any], value: lldb.SBValue) -> None:
        record.update(reference=next(self._numbers), length=_length(value))
        self._open[record["reference"]] = value, record["expression"]

    def opened(self, reference: int) -> tuple[lldb.SBValue, str | None]:
        if reference not in self._open:
            raise Failure("That value is from an earlier stop.")
        return self._open[reference]

    def children(self, reference: int, start: int, count: int) -> list[_Child]:
        return list(itertools.islice(_children(*self.opened(reference), start), count))

    def child(self, reference: int, name: str) -> lldb.SBValue:
        index = re.fullmatch(r"\[(\d+)\]", name)
        for start, count in ((int(index[1]) if index else 0, 1), (0, _MOST_SEARCHED)):
            for candidate, value, _ in self.children(reference, start, count):
                if candidate == name:
                    return referent(value)
        raise Failure(f"There is no member {name}.")
