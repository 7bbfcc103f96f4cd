"""A condition as operations on 64-bit words, which `arch.filter_code` turns into machine code.

An integer is extended to 64 bits as its type says, and any floating-point number has the bits of a double.

| Node | Gives |
|---|---|
| `constant, n` | |
| `register, n` | the low 64 bits of the register with that DWARF number |
| `load, size, address` | memory, without sign |
| `fit, size, is_signed, a` | the low bytes, extended |
| `integer, sign, is_signed, a, b` | C's operator with that sign; `&&` and `||` take truth values |
| `float, sign, a, b` | the same on doubles |
| `convert, from, to, a` | between "long", "double", "float" (rounded to that) and "bits" (a float's own) |
| `provided, test, a` | `a` if the test holds. Otherwise the debugger has to decide. |
"""

from __future__ import annotations

from typing import Any

# The kind of node, then its parts.
Word = tuple[Any, ...]


def constant(number: int) -> Word:
    return "constant", number % 2**64


def integer(sign: str, left: Word, right: Word, is_signed: bool = True) -> Word:
    if sign in ("<<", ">>"):
        # The processor would use only the low bits of the count.
        right = below(right, constant(64))
    return "integer", sign, is_signed, left, right


def plus(word: Word, number: int) -> Word:
    return integer("+", word, constant(number)) if number else word


def below(word: Word, limit: Word) -> Word:
    """The word, provided that it is less than the limit when both are taken without sign."""
    return "provided", ("integer", "<", False, word, limit), word
