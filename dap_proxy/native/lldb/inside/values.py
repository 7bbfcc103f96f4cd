"""lldb's answers about a value, and the values of a frame."""

from __future__ import annotations

import functools
import itertools
import re
import struct
from collections.abc import Iterator
from typing import Any

import lldb

from dap_proxy.arch import cpu
from dap_proxy.native.inside import returns, standard, table
from dap_proxy.native.inside.datum import Contents, Datum, Failure, Field, Form, Note, Shape

from . import arithmetic, layouts
from .shapes import check_readable, number, read_some, referent, shape, underlying

_MOST_COUNTED = 1000
_TREE_NODE, _MOST_TREE_DEPTH = 32, 128
# The "error" of an expression of type void.
VOID = 0x1001
# The values that `alias` has named, for `expressions` to find.
aliases: dict[str, lldb.SBValue] = {}
_alias_numbers = itertools.count(1)


def made(value: lldb.SBValue) -> Datum:
    if value.GetType().IsValid():
        return Value(value)
    return Note("void" if value.GetError().GetError() == VOID else f"<{value.GetError().GetCString()}>")


def _bases(kind: lldb.SBType) -> list[lldb.SBTypeMember]:
    return [kind.GetDirectBaseClassAtIndex(index) for index in range(kind.GetNumberOfDirectBaseClasses())]


class Value(Datum):
    def __init__(self, value: lldb.SBValue, owner: lldb.SBValue | None = None) -> None:
        """Setting a bit-field needs the struct that is its `owner`."""
        self.value = value.GetNonSyntheticValue()
        self._owner = owner
        self._kind = underlying(value.GetType())
        self.shape = shape(self._kind)
        self.size = self._kind.GetByteSize()
        self.tag = self._kind.GetName() or ""

    @property
    def type_name(self) -> str:
        return str(self.value.GetDisplayTypeName())

    @property
    def address(self) -> int | None:
        address = int(self.value.GetLoadAddress())
        # For a value in a register, lldb gives its contents as its address.
        is_placed = (self.value.GetLocation() or "").startswith("0x") or not self.size
        return address if is_placed and address != lldb.LLDB_INVALID_ADDRESS else None

    def referent(self) -> Datum:
        if not self._kind.IsReferenceType():
            return self
        kind = underlying(self._kind.GetDereferencedType())
        if shape(kind) is Shape.STRUCT and not kind.IsTypeComplete():
            check_readable(self.value)
            return _Undefined(kind, self.value.GetValueAsUnsigned())
        return made(referent(self.value))

    def most_derived(self) -> Datum:
        kind = self._kind
        target = kind.GetDereferencedType() if kind.IsReferenceType() else kind.GetPointeeType()
        if target.IsValid() and target.IsPolymorphicClass():
            dynamic = self.value.GetDynamicValue(lldb.eDynamicDontRunTarget)
            if dynamic.IsValid() and dynamic.GetError().Success():
                return Value(dynamic).referent()
        return self.referent()

    def check(self) -> None:
        if self._kind.IsTypeComplete() and self.size and self.shape is not Shape.ARRAY:
            check_readable(self.value)

    def layout(self) -> list[str]:
        names, kind = (
            [],
            underlying(self._kind.GetPointeeType()) if self.shape is Shape.POINTER else self._kind,
        )
        while shape(kind) is Shape.STRUCT and kind.GetTypeClass() != lldb.eTypeClassUnion:
            names.append(kind.GetName() or "")
            candidates = [*_bases(kind), *([kind.GetFieldAtIndex(0)] if kind.GetNumberOfFields() else [])]
            first = [it for it in candidates if not it.GetOffsetInBits() and it.GetType().GetByteSize() > 1]
            if not first:
                break
            kind = underlying(first[0].GetType())
        return names

    @functools.cached_property
    def _formatted(self) -> lldb.SBValue:
        value = self.value.GetNonSyntheticValue()
        value.SetPreferSyntheticValue(True)
        return value

    def summary(self) -> str:
        if self.shape is Shape.ENUM:
            name, tag = self.value.GetValue() or str(self.number()), self.tag
            scope = tag if self._kind.IsScopedEnumerationType() else tag.rpartition("::")[0]
            return f"{scope}::{name}" if scope and name.isidentifier() else name
        if self.shape is Shape.OTHER:
            return str(self.value.GetValue() or self.value.GetSummary() or "")
        if self.shape is not Shape.STRUCT or standard.family(self.tag):
            return ""
        return str(self._formatted.GetSummary() or "") if self._kind.IsTypeComplete() else "<incomplete type>"

    def contents(self) -> Contents | None:
        if self.shape is Shape.ARRAY:
            return Contents(Form.SEQUENCE, _items(self.value), self.value.GetNumChildren(), True, True)
        if self.shape is not Shape.STRUCT:
            return None
        form, formatted = standard.form_of(self.tag), self._formatted
        if form and (hashed := standard.member(self, "_M_h")):
            assert isinstance(hashed, Value)
            items, length = hashed._hashed_items, _number(hashed, "_M_element_count")
        elif form and (tree := standard.member(self, "_M_t")):
            assert isinstance(tree, Value)
            items, length = tree._tree_items, _number(tree, "_M_impl", "_M_node_count")
        elif form and formatted.IsSynthetic():
            items, length = _items(formatted), self._length()
        else:
            return self._parts()
        if form is not Form.MAP:
            return Contents(form, items, length)
        return Contents(form, lambda start: (_entry(pair) for _, pair in items(start)), length)

    def _length(self) -> int:
        if standard.family(self.tag) == "forward_list":
            return int(self._formatted.GetNumChildren(_MOST_COUNTED))
        stored = standard.member(self, "_M_impl", "_M_node", "_M_size")
        return int(stored.number() if stored else self._formatted.GetNumChildren())

    def _parts(self) -> Contents | None:
        """The children that a formatter gives another type, such as a tuple, if there is one."""
        if self._formatted.IsSynthetic():
            children = map(
                self._formatted.GetChildAtIndex, range(self._formatted.GetNumChildren(_MOST_COUNTED))
            )
            parts = [(child.GetName() or "", made(child)) for child in children]
        elif standard.family(self.tag) == "tuple":
            # libstdc++ nests the last element deepest.
            parts = [("", each) for each in reversed(list(_leaves(self)))]
        else:
            return None
        return Contents(Form.PARTS, lambda start: iter(parts[start:]))

    def _node_item(self, node: int, header: int) -> Datum:
        """For a hash table or a tree of libstdc++, whose second template argument is the item."""
        kind = self._kind.GetTemplateArgumentType(1)
        if not kind.IsValid():
            raise Failure("lldb cannot read this container")
        # Before lldb 19, SBType does not tell its alignment.
        offset = max(header, kind.GetByteAlign() if hasattr(kind, "GetByteAlign") else 0)
        return made(self.value.CreateValueFromAddress("item", node + offset, kind))

    def _tree_items(self, start: int) -> Iterator[tuple[Any, Datum]]:
        """lldb's formatter walks libstdc++'s trees from the start for each item."""
        node, above = _number(self, "_M_impl", "_M_header", "_M_parent"), list[tuple[int, int]]()
        for index in range(_number(self, "_M_impl", "_M_node_count")):
            while node and len(above) < _MOST_TREE_DEPTH:
                left, right = struct.unpack("16xQQ", self.read(node, _TREE_NODE))
                above.append((node, right))
                node = left
            if node or not above:
                raise Failure("not a valid tree")
            own, node = above.pop()
            if index >= start:
                yield None, self._node_item(own, _TREE_NODE)

    def _hashed_items(self, start: int) -> Iterator[tuple[Any, Datum]]:
        """lldb's formatter takes libstdc++'s hash tables for empty when gcc has compiled them."""
        node = _number(self, "_M_before_begin", "_M_nxt")
        for index in range(_number(self, "_M_element_count")):
            if index >= start:
                yield None, self._node_item(node, 8)
            (node,) = struct.unpack("Q", self.read(node, 8))

    def _variant(self) -> Datum | None:
        """What a Rust enum holds. lldb has a union of its variants, each named after its discriminant."""
        if self._kind.GetFieldAtIndex(0).GetName() != "$variants$":
            return None
        variants = {
            it.name.removeprefix("$variant$"): it.value
            for it in Value(self.value.GetChildAtIndex(0)).fields()
        }
        marks = (standard.member(each, "$discr$") for each in variants.values())
        mark, default = next(filter(None, marks), None), standard.member(variants.get(""), "value")
        if mark is None:
            return default
        number = int(mark.number())
        # lldb keeps 32 bits of a discriminant, and so cannot tell a capacity of 0 from a niche at 2**63.
        is_count = default and all(it.address != mark.address for it in standard.pointers(default))
        if is_count and mark.size == 8 and str(number) in variants:
            return None
        number %= 2**32 if is_count and number >= 2**63 else 2**64
        return standard.member(variants.get(str(number)), "value") or default

    def fields(self) -> Iterator[Field]:
        if self.shape is Shape.STRUCT and layouts.is_lost(self._kind):
            yield Field("[members]", Note(f"<{layouts.COMPLAINT}>"))
        elif self.shape is Shape.STRUCT and (variant := self._variant()):
            yield Field(re.sub(r"<.*", "", variant.tag.removeprefix(self.tag)).rpartition("::")[2], variant)
        elif self.shape is Shape.STRUCT:
            own = {
                self._kind.GetFieldAtIndex(it).GetName() or "" for it in range(self._kind.GetNumberOfFields())
            }
            for child in map(self.value.GetChildAtIndex, range(self.value.GetNumChildren())):
                name = child.GetName() or ""
                yield Field(
                    name, Value(child, self.value) if child.IsValid() else made(child), name not in own
                )

    def number(self) -> int | float:
        return number(self.value)

    def is_signed(self) -> bool:
        return bool(self._kind.GetTypeFlags() & lldb.eTypeIsSigned)

    def element(self, index: int) -> Datum | None:
        if self.shape is Shape.ARRAY and self.address is not None:
            kind = self._kind.GetArrayElementType()
            return self._pointer(self.address, kind).element(index)
        kind = self._kind.GetPointeeType()
        if (
            self.shape is not Shape.POINTER
            or kind.GetBasicType() == lldb.eBasicTypeVoid
            or kind.IsFunctionType()
        ):
            return None
        if shape(kind) is Shape.STRUCT and not kind.IsTypeComplete():
            return _Undefined(underlying(kind), int(self.number()))
        if not index and (first := self.value.Dereference()).GetType().IsValid():
            return Value(first)
        address = (int(self.number()) + index * kind.GetByteSize()) % 2**64
        return made(self.value.CreateValueFromAddress("item", address, kind))

    def _pointer(self, address: int, kind: lldb.SBType) -> Datum:
        content = arithmetic.data(struct.pack("Q", address))
        return made(self.value.GetTarget().CreateValueFromData("value", content, kind.GetPointerType()))

    def pointer_to_argument(self, address: int) -> Datum:
        return self._pointer(address, self._kind.GetTemplateArgumentType(0))

    def moved(self, address: int) -> Datum:
        return made(self.value.CreateValueFromAddress("value", address, self.value.GetType()))

    def with_bytes(self, content: bytes) -> Datum:
        return made(
            self.value.GetTarget().CreateValueFromData(
                "value", arithmetic.data(content), self.value.GetType()
            )
        )

    def _methods(self, kind: int) -> list[lldb.SBTypeMemberFunction]:
        methods = map(self._kind.GetMemberFunctionAtIndex, range(self._kind.GetNumberOfMemberFunctions()))
        return [each for each in methods if each.GetKind() == kind]

    def declares_destructor(self) -> bool:
        return bool(self._methods(lldb.eMemberFunctionKindDestructor))

    def declares_copying(self) -> bool:
        firsts = (it.GetArgumentTypeAtIndex(0) for it in self._methods(lldb.eMemberFunctionKindConstructor))
        return any(
            underlying(it.GetDereferencedType()).GetName() == self.tag for it in firsts if it.IsValid()
        )

    def unplaced_bytes(self) -> bytes:
        return bytes(self.value.GetData().ReadRawData(lldb.SBError(), 0, self.size) or b"")

    def read_some(self, address: int, size: int) -> bytes:
        return read_some(self.value.GetProcess(), address, size)

    def store(self, source: Datum) -> Datum:
        assert isinstance(source, Value)
        arithmetic.store(self.value, source.value, self._owner)
        return self

    def alias(self) -> str | None:
        if self.address is None:
            return None
        name = f"__dap_{next(_alias_numbers) % 100}"
        aliases[name] = self.value
        return name

    def pinned(self) -> Datum:
        target, kind, address = self.value.GetTarget(), self.value.GetType(), self.value.GetLoadAddress()
        if self.shape is Shape.POINTER:
            return made(
                target.CreateValueFromData("value", arithmetic.data(struct.pack("Q", self.number())), kind)
            )
        if address == lldb.LLDB_INVALID_ADDRESS:
            return made(target.CreateValueFromData("value", self.value.GetData(), kind))
        return made(target.CreateValueFromAddress("value", target.ResolveLoadAddress(address), kind))


class _Undefined(Note):
    """An object of a class that is only declared, which lldb refuses to make a value of."""

    def __init__(self, kind: lldb.SBType, address: int) -> None:
        super().__init__("<incomplete type>")
        self._address, self.tag = address, kind.GetName() or ""

    @property
    def type_name(self) -> str:
        return self.tag

    @property
    def address(self) -> int:
        return self._address

    def layout(self) -> list[str]:
        return [self.tag]


def _items(value: lldb.SBValue) -> Any:
    def items(start: int) -> Iterator[tuple[None, Datum]]:
        children = map(value.GetChildAtIndex, itertools.count(start))
        return ((None, made(child)) for child in itertools.takewhile(lldb.SBValue.IsValid, children))

    return items


def _number(datum: Datum, *path: str) -> int:
    found = standard.member(datum, *path)
    if found is None:
        raise Failure("lldb cannot read this container")
    return int(found.number())


def _entry(pair: Datum) -> tuple[Datum, Datum]:
    key, mapped = standard.member(pair, "first"), standard.member(pair, "second")
    if not (key and mapped):
        raise Failure("lldb cannot read this map")
    return key, mapped


def _leaves(datum: Datum) -> Iterator[Datum]:
    for field in datum.fields():
        yield from _leaves(field.value) if field.is_base else [field.value]


def returned(frame: lldb.SBFrame, function: lldb.SBFunction, pointer: int | None) -> Datum | None:
    """What a function has just returned to the newest frame. None for void."""
    kind, target = function.GetType().GetFunctionReturnType(), frame.GetThread().GetProcess().GetTarget()
    if not kind.IsValid() or kind.GetBasicType() == lldb.eBasicTypeVoid:
        return None
    names = (*cpu.RESULT_INTEGERS, *cpu.RESULT_VECTORS)
    contents = {it: frame.FindRegister(it).GetData().ReadRawData(lldb.SBError(), 0, 8) for it in names}
    sample = made(target.CreateValueFromAddress("value", target.ResolveLoadAddress(frame.GetSP()), kind))
    if underlying(kind).IsReferenceType():
        return sample.with_bytes(contents[cpu.RESULT])
    return returns.value(sample, contents, pointer)


def variables(frame: lldb.SBFrame) -> dict[str, table.Local]:
    def candidates(block: lldb.SBBlock) -> Iterator[table.Local]:
        while block.IsValid():
            starts = block.GetRangeStartAddress(0) == frame.GetPCAddress()
            for value in block.GetVariables(frame, True, True, True, lldb.eNoDynamicValues):
                storage, name = value.GetValueType(), (value.GetName() or "").rpartition("::")[2]
                line = 0 if storage == lldb.eValueTypeVariableArgument else value.GetDeclaration().GetLine()
                is_static = storage not in (lldb.eValueTypeVariableArgument, lldb.eValueTypeVariableLocal)
                yield table.Local(name, functools.partial(made, value), line, is_static, starts)
            if block.IsInlined():
                break
            block = block.GetParent()

    return table.in_scope(candidates(frame.GetBlock()), frame.GetLineEntry().GetLine())
