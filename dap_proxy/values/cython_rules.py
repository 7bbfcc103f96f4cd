"""Where an operator on C values means something else in Cython than it does in Python."""

import ast
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

# Gives the value of a part that is arithmetic on C numbers, and otherwise None.
Numbers = Callable[[ast.expr], Any]
_DIRECTIVE = re.compile(r"(?:^#\s*cython:.*\bcdivision\s*=\s*|^\s*@cython\.cdivision\()(True|False)")
_FUNCTION = re.compile(r"\s*(def|cp?def)\b[^=]*\(")
_EQUALITY = {ast.Is: ast.Eq, ast.IsNot: ast.NotEq}


def c_string(text: str) -> ast.Constant:
    """Python gets a `char*` and a `std::string` as bytes."""
    return ast.Constant(text.encode())


def _beside(literal: ast.expr, other: ast.expr, number: Numbers) -> ast.expr:
    """A literal takes the C type of what it is compared with."""
    text = literal.value if isinstance(literal, ast.Constant) else None
    if isinstance(text, str | bytes) and len(text) == 1 and type(number(other)) is int:
        return ast.Constant(ord(text))
    is_string = isinstance(other, ast.Constant) and isinstance(other.value, bytes)
    return c_string(text) if isinstance(text, str) and is_string else literal


def compared(node: ast.Compare, number: Numbers) -> ast.Compare:
    operands = [node.left, *node.comparators]
    for at, operator in enumerate(node.ops):
        left, right = operands[at : at + 2]
        operands[at : at + 2] = _beside(left, right, number), _beside(right, left, number)
        if isinstance(operator, ast.In | ast.NotIn):
            operands[at : at + 2] = left, _among(right, left, number)
        elif type(operator) in _EQUALITY and None not in (number(left), number(right)):
            # C's numbers and pointers have no identity.
            node.ops[at] = _EQUALITY[type(operator)]()
    node.left, *node.comparators = operands
    return node


def _among(choices: ast.expr, sought: ast.expr, number: Numbers) -> ast.expr:
    if isinstance(choices, ast.Tuple | ast.List):
        return ast.Tuple([_beside(each, sought, number) for each in choices.elts], ast.Load())
    text = choices.value if isinstance(choices, ast.Constant) else None
    if isinstance(text, str) and type(number(sought)) is int:
        return ast.Tuple([ast.Constant(ord(each)) for each in text], ast.Load())
    return choices


def has_c_division(source: Sequence[str], line: int) -> bool:
    """By the decorators of the function around a line, or else by the file's directives."""
    above = source[:line][::-1]
    start = next((at + 1 for at, text in enumerate(above) if _FUNCTION.match(text)), len(above))
    decorators = itertools.takewhile(lambda text: text.lstrip().startswith("@"), above[start:])
    header = itertools.takewhile(lambda text: text.lstrip()[:1] in ("#", ""), source)
    found = next(filter(None, map(_DIRECTIVE.search, (*decorators, *header))), None)
    return bool(found and found[1] == "True")


def divided(node: ast.BinOp, number: Numbers) -> ast.expr:
    """Under `cdivision`, a quotient is cut towards zero, and a remainder has the dividend's sign."""
    left, right = number(node.left), number(node.right)
    if left is None or not right or not isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
        return node
    if isinstance(left, float) or isinstance(right, float):
        is_remainder = isinstance(node.op, ast.Mod) and math.isfinite(left)
        return ast.parse(str(math.fmod(left, right)), mode="eval").body if is_remainder else node
    quotient = abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)
    result = left - quotient * right if isinstance(node.op, ast.Mod) else quotient
    return ast.parse(str(result), mode="eval").body
