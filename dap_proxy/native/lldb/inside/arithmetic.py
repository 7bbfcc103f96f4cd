"""lldb's values as operands of C's arithmetic, and assignment."""

from __future__ import annotations

from typing import Any

import lldb

from dap_proxy.native.inside.arithmetic import RANKS, Number, promoted_kind
from dap_proxy.native.inside.datum import Shape
from dap_proxy.native.inside.syntax import TooHard

from .frames import Failure, check
from .shapes import is_signed, number, read, shape, underlying

BASIC = {
    "int": lldb.eBasicTypeInt,
    "unsigned int": lldb.eBasicTypeUnsignedInt,
    "unsigned": lldb.eBasicTypeUnsignedInt,
    "long": lldb.eBasicTypeLong,
    "unsigned long": lldb.eBasicTypeUnsignedLong,
    "long long": lldb.eBasicTypeLongLong,
    "unsigned long long": lldb.eBasicTypeUnsignedLongLong,
    "short": lldb.eBasicTypeShort,
    "unsigned short": lldb.eBasicTypeUnsignedShort,
    "char": lldb.eBasicTypeChar,
    "unsigned char": lldb.eBasicTypeUnsignedChar,
    "float": lldb.eBasicTypeFloat,
    "double": lldb.eBasicTypeDouble,
    "bool": lldb.eBasicTypeBool,
    "void": lldb.eBasicTypeVoid,
}


def promoted(operand: Any) -> Number:
    if isinstance(operand, Number):
        return operand if operand.kind in RANKS else Number(operand.value, "int")
    declared = operand.GetType()
    kind = promoted_kind(shape(declared), operand.GetByteSize(), is_signed(declared))
    return Number(number(operand), kind)


def data(content: bytes) -> lldb.SBData:
    made = lldb.SBData()
    made.SetDataWithOwnership(lldb.SBError(), content, lldb.eByteOrderLittle, 8)
    return made


def _bit_field(owner: lldb.SBValue, name: str) -> tuple[int, int, int] | None:
    """The address of the struct that declares it, and its offset and size in bits."""
    owner = owner.GetNonSyntheticValue()
    owner = owner.Dereference() if shape(owner.GetType()) is Shape.POINTER else owner
    kind = underlying(owner.GetType())
    if shape(kind) is not Shape.STRUCT:
        return None
    own = {member.GetName(): member for member in map(kind.GetFieldAtIndex, range(kind.GetNumberOfFields()))}
    if name in own:
        place = owner.GetLoadAddress(), own[name].GetOffsetInBits(), own[name].GetBitfieldSizeInBits()
        return place if own[name].IsBitfield() else None
    parts = (part for part in owner if not part.GetName() or part.GetName() not in own)
    return next(filter(None, (_bit_field(part, name) for part in parts)), None)


def store(place: lldb.SBValue, source: lldb.SBValue, owner: lldb.SBValue | None) -> None:
    """Assigns, converting between numbers as C does."""
    form, error = shape(place.GetType()), lldb.SBError()
    if form in (Shape.STRUCT, Shape.ARRAY):
        if underlying(place.GetType()).GetName() != underlying(source.GetType()).GetName():
            raise Failure(f"A value of type {source.GetDisplayTypeName()} cannot be assigned to this.")
        place.SetData(source.GetData(), error)
        check(error)
        return
    try:
        value = promoted(source).value
    except TooHard:
        raise Failure(f"A value of type {source.GetDisplayTypeName()} is not a number.") from None
    if form is Shape.FLOAT:
        place.SetValueFromCString(repr(float(value)), error)
        check(error)
        return
    size = place.GetByteSize()
    whole = int(bool(value) if form is Shape.BOOL else value)
    if owner is not None and (field := _bit_field(owner, place.GetName())):
        # lldb would overwrite its neighbours.
        address, shift, bits = field[0] + field[1] // 8, field[1] % 8, field[2]
        size, mask = (shift + bits + 7) // 8, (1 << bits) - 1 << shift
        old = int.from_bytes(read(place.GetProcess(), address, size), "little")
        place.GetProcess().WriteMemory(
            address, (old & ~mask | whole << shift & mask).to_bytes(size, "little"), error
        )
    else:
        place.SetData(data((whole % 2 ** (8 * size)).to_bytes(size, "little")), error)
    check(error)
