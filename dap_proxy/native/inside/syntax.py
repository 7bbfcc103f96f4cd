"""Parses the plain part of C++ expressions, for lldb's evaluator and for filters on either debugger."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from typing import Any

from .datum import Failure

# The kind of node, then its parts.
Tree = tuple[Any, ...]

_TOKEN = re.compile(
    r"""\s*(0[xX]\w+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*|\$?(?:[^\W\d]\w*|::)+|'(?:[^'\\]|\\.)+'"""
    r"""|"(?:[^"\\]|\\.)*"|->|\+\+|--|<<|>>|&&|\|\||[<>=!]=|\S)"""
)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_TYPE_WORDS = ("unsigned", "signed", "char", "short", "int", "long", "float", "double", "bool", "void")
_KEYWORDS = (*_TYPE_WORDS, "sizeof", "alignof", "const", "struct", "new", "delete", "not", "and", "or")
_CONSTANTS = {"true": (1, "bool"), "false": (0, "bool"), "nullptr": (0, "long"), "NULL": (0, "long")}
_METHODS = ("size", "length", "empty", "get", "value", "has_value")


class TooHard(Exception):
    """The expression is left to the debugger's own evaluator."""


def _number(token: str) -> tuple[int | float, str]:
    if match := re.fullmatch(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)([ul]*)", token.lower()):
        digits, suffix = match.groups()
        value = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
        bits = 64 if "l" in suffix or value >> (32 if "u" in suffix or digits[0] == "0" else 31) else 32
        sign = "unsigned " if "u" in suffix or value >> bits - 1 else ""
        return value, sign + ("long" if bits == 64 else "int")
    try:
        return float(token.rstrip("fF")), "float" if token[-1] in "fF" else "double"
    except ValueError:
        raise TooHard from None


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._rest = ["", *reversed(tokens)]

    def _take(self, *wanted: str) -> str:
        return self._rest.pop() if self._rest[-1] in wanted else ""

    def _expect(self, wanted: str) -> None:
        if not self._take(wanted):
            raise TooHard

    def whole(self) -> Tree:
        tree = self._binary(0)
        if self._rest[-1]:
            raise TooHard
        return tree

    def _binary(self, lowest: int) -> Tree:
        tree = self._unary()
        while _PRECEDENCE.get(self._rest[-1], -1) >= lowest:
            operator = self._rest.pop()
            tree = "binary", operator, tree, self._binary(_PRECEDENCE[operator] + 1)
        return tree

    def _unary(self) -> Tree:
        if operator := self._take("*", "&", "-", "+", "!", "~"):
            return "unary", operator, self._unary()
        if self._rest[-1] == "(" and self._rest[-2] in _TYPE_WORDS:
            self._rest.pop()
            name = " ".join(iter(lambda: self._take(*_TYPE_WORDS), ""))
            stars = len(list(iter(lambda: self._take("*"), "")))
            self._expect(")")
            return "cast", name, stars, self._unary()
        tree = self._primary()
        while operator := self._take(".", "->", "["):
            if operator == "[":
                tree = "index", tree, self._binary(0)
                self._expect("]")
                continue
            owner, name = ("unary", "*", tree) if operator == "->" else tree, self._rest[-1]
            if not name.isidentifier():
                raise TooHard
            self._rest.pop()
            if name in _METHODS and self._take("("):
                self._expect(")")
                tree = "method", owner, name
            else:
                tree = "member", owner, name
        return tree

    def _primary(self) -> Tree:
        if self._take("("):
            tree = self._binary(0)
            self._expect(")")
            return tree
        token = self._rest.pop()
        if token in _CONSTANTS:
            return "number", *_CONSTANTS[token]
        if re.match(r"\.?\d", token):
            return "number", *_number(token)
        if re.fullmatch(r"'([ -\[\]-~]|\\[nrt0\\'\"])'", token):
            return "number", ord(ast.literal_eval(token)), "char"
        if re.fullmatch(r"\$\w+", token):
            return "register", token[1:]
        if re.fullmatch(r"[\w:]*\w", token) and token not in _KEYWORDS:
            return "name", token
        raise TooHard


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Tree | None:
    """None if the expression is not plain. Raises Failure if it is plainly malformed."""
    tokens = _TOKEN.findall(text)
    is_unbalanced = any(tokens.count(left) != tokens.count(right) for left, right in ("()", "[]", "{}"))
    infix = {*_PRECEDENCE, "=", ".", "->"}
    # The others may be prefixes, or close a template's arguments.
    strict = infix - {"*", "&", "&&", "+", "-", ">", ">>", "."}
    pairs = zip(["==", *tokens], [*tokens, "=="])  # noqa: B905
    is_doubled = any(left in strict - {"<"} and right in strict for left, right in pairs)
    if not tokens or is_unbalanced or is_doubled or tokens[-1] in infix - {">", ">>"} or "@" in tokens:
        raise Failure(f"A syntax error in expression: {text}")
    try:
        return _Parser(tokens).whole()
    except (TooHard, RecursionError):
        if tokens[-1] in (">", ">>") and "<" not in tokens:
            raise Failure(f"A syntax error in expression: {text}") from None
        return None


def names(tree: Tree) -> Iterator[str]:
    if tree[0] == "name":
        yield tree[1]
    for part in tree:
        if isinstance(part, tuple):
            yield from names(part)
