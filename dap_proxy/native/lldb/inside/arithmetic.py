"""C's arithmetic, conversions and assignment."""

from __future__ import annotations

import operator
import struct
from typing import Any, NamedTuple

import lldb

from dap_proxy.native.inside.datum import Shape

from .frames import Failure, check
from .shapes import number, read, shape, underlying
from .syntax import TooHard

_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ARITHMETIC = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "&": "and_",
    "|": "or_",
    "^": "xor",
    "<<": "lshift",
    ">>": "rshift",
}
# The types that arithmetic has, in rising rank.
_RANKS = ("int", "unsigned int", "long", "unsigned long", "float", "double")
FORMATS = dict(zip(_RANKS, "iIqQfd")) | {"bool": "?", "char": "b"}  # noqa: B905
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


class Number(NamedTuple):
    value: Any
    kind: str


def fitted(value: Any, kind: str) -> Number:
    if kind in ("float", "double"):
        return Number(struct.unpack(FORMATS[kind], struct.pack(FORMATS[kind], value))[0], kind)
    if kind == "bool":
        return Number(int(bool(value)), kind)
    return Number(struct.unpack_from(FORMATS[kind], struct.pack("Q", int(value) % 2**64))[0], kind)


def promoted(operand: Any) -> Number:
    """A pointer has the kind "pointer"."""
    if isinstance(operand, Number):
        return operand if operand.kind in _RANKS else Number(operand.value, "int")
    form, size = shape(operand.GetType()), operand.GetByteSize()
    if form not in (Shape.POINTER, Shape.FLOAT, Shape.BOOL, Shape.ENUM, Shape.INTEGER) or size > 8:
        raise TooHard
    if form is Shape.POINTER:
        return Number(number(operand), "pointer")
    if form is Shape.FLOAT:
        return Number(number(operand), "float" if size == 4 else "double")
    is_signed = (
        size < 4 or form is Shape.ENUM or underlying(operand.GetType()).GetTypeFlags() & lldb.eTypeIsSigned
    )
    return Number(int(number(operand)), ("" if is_signed else "unsigned ") + ("long" if size == 8 else "int"))


def calculate(sign: str, left: Number, right: Number) -> Number:
    if "pointer" in (left.kind, right.kind):
        if sign not in _COMPARISONS:
            raise TooHard
        kind = "unsigned long"
    else:
        kind = left.kind if sign in ("<<", ">>") else max(left.kind, right.kind, key=_RANKS.index)
    a, b = fitted(left.value, kind).value, fitted(right.value, kind).value
    if sign in _COMPARISONS:
        return fitted(getattr(operator, _COMPARISONS[sign])(a, b), "bool")
    if isinstance(a, float):
        if sign not in "+-*/" or (sign == "/" and not b):
            raise TooHard
        return fitted(a / b if sign == "/" else getattr(operator, _ARITHMETIC[sign])(a, b), kind)
    if sign in "/%":
        if not b:
            raise Failure("Division by zero")
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return fitted(quotient if sign == "/" else a - quotient * b, kind)
    if sign in ("<<", ">>") and not (isinstance(right.value, int) and 0 <= b < 64):
        raise TooHard
    return fitted(getattr(operator, _ARITHMETIC[sign])(a, b), kind)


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
