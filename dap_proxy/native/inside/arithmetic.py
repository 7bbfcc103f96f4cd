"""C's rules for arithmetic: which type an operation has, and what it gives."""

from __future__ import annotations

import operator
import struct
from typing import Any, NamedTuple

from dap_proxy.arch import cpu

from .datum import NUMBERS, Failure, Shape
from .syntax import TooHard

COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
SHIFTS = ("<<", ">>")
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
# The types that arithmetic has, in rising rank. A pointer has the kind "pointer".
RANKS = ("int", "unsigned int", "long", "unsigned long", "float", "double")
FLOATS = RANKS[-2:]
# The types that a cast may name, each with its format for `struct`.
FORMATS = dict(zip(RANKS, "iIqQfd")) | {"bool": "?", "char": "b" if cpu.IS_CHAR_SIGNED else "B"}  # noqa: B905


class Number(NamedTuple):
    value: Any
    kind: str


def fitted(value: Any, kind: str) -> Number:
    if kind in FLOATS:
        return Number(struct.unpack(FORMATS[kind], struct.pack(FORMATS[kind], value))[0], kind)
    if kind == "bool":
        return Number(int(bool(value)), kind)
    return Number(struct.unpack_from(FORMATS[kind], struct.pack("Q", int(value) % 2**64))[0], kind)


def promoted_kind(shape: Shape, size: int, is_signed: bool) -> str:
    """The type that a value has as an operand."""
    if shape is Shape.POINTER:
        return "pointer"
    if shape not in NUMBERS or size > 8 or (shape is Shape.FLOAT and size < 4):
        raise TooHard
    if shape is Shape.FLOAT:
        return "float" if size == 4 else "double"
    sign = "" if is_signed or size < 4 or shape is Shape.ENUM else "unsigned "
    return sign + ("long" if size == 8 else "int")


def common_kind(sign: str, left: str, right: str) -> str:
    """The type that both promoted operands of a binary operator are converted to."""
    kinds = {left, right}
    if "pointer" in kinds and (sign not in COMPARISONS or kinds.intersection(FLOATS)):
        raise TooHard
    if kinds.intersection(FLOATS) and sign not in (*COMPARISONS, *"+-*/"):
        raise TooHard
    return "unsigned long" if "pointer" in kinds else left if sign in SHIFTS else max(kinds, key=RANKS.index)


def calculate(sign: str, left: Number, right: Number) -> Number:
    kind = common_kind(sign, left.kind, right.kind)
    a, b = fitted(left.value, kind).value, fitted(right.value, kind).value
    if sign in COMPARISONS:
        return fitted(getattr(operator, COMPARISONS[sign])(a, b), "bool")
    if kind in FLOATS and sign == "/":
        if not b:
            raise TooHard
        return fitted(a / b, kind)
    if sign in "/%":
        if not b:
            raise Failure("Division by zero")
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return fitted(quotient if sign == "/" else a - quotient * b, kind)
    if sign in SHIFTS and not 0 <= b < 64:
        raise TooHard
    return fitted(getattr(operator, _ARITHMETIC[sign])(a, b), kind)
