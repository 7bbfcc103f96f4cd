"""Turns a condition into `words`, by C's rules. The debugger tells only each name's type and location."""

from __future__ import annotations

import abc
import contextlib
import functools
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dap_proxy.arch import cpu

from . import locations, standard, syntax, words
from .arithmetic import COMPARISONS, FLOATS, FORMATS, RANKS, SHIFTS, common_kind, fitted, promoted_kind
from .datum import Shape
from .syntax import TooHard, Tree
from .words import Word, constant, integer


class Member(NamedTuple):
    # Empty for a base, and for an anonymous struct or union.
    name: str
    # None where it is not fixed, or not at a whole byte: a virtual base, a static member, a bit-field.
    offset: int | None
    type: Type


class Type(abc.ABC):
    """A reference has the shape of a pointer."""

    shape: Shape
    size: int
    tag: str
    is_signed: bool
    is_reference: bool

    @abc.abstractmethod
    def target(self) -> Type:
        """What it points or refers to, or is an array of."""

    @abc.abstractmethod
    def members(self) -> Iterator[Member]: ...


class Variable(NamedTuple):
    type: Type
    # The debugger's listing of its DWARF location at this instruction. Empty for a static one.
    listing: str
    address: int | None


class Scope(abc.ABC):
    """The names of a frame whose thread stands at the breakpoint."""

    @abc.abstractmethod
    def local_names(self) -> Iterable[str]: ...

    @abc.abstractmethod
    def local(self, name: str) -> Variable | None: ...

    @abc.abstractmethod
    def outer(self, name: str) -> Variable | int:
        """A static variable, or the value of an enumerator. Raises TooHard for anything else."""


class _Object(NamedTuple):
    """`word` is its address, or with `is_value` its bits."""

    type: Type
    word: Word
    is_value: bool = False


class _Number(NamedTuple):
    kind: str
    word: Word
    # For a pointer, what it points to.
    target: Type | None = None


def _is_signed(kind: str) -> bool:
    return kind in ("int", "long") or (kind == "char" and cpu.IS_CHAR_SIGNED)


def _literal(value: Any, kind: str) -> _Number:
    value = fitted(value, kind).value
    bits = struct.unpack("Q", struct.pack("d", value))[0] if kind in FLOATS else value
    return _Number(kind if kind in RANKS else "int", constant(bits))


def _truth(number: _Number) -> Word:
    if number.kind in FLOATS:
        return "float", "!=", number.word, constant(0)
    is_truth = number.word[0] in ("integer", "float") and number.word[1] in (*COMPARISONS, "&&", "||")
    return number.word if is_truth else integer("!=", number.word, constant(0))


def _converted(number: _Number, kind: str) -> Word:
    word = number.word
    if kind == "bool":
        return _truth(number)
    if kind in FLOATS and number.kind in FLOATS:
        return ("convert", "double", kind, word) if (number.kind, kind) == ("double", "float") else word
    if kind in FLOATS:
        is_wide = number.kind in ("unsigned long", "pointer")
        return "convert", "long", kind, words.below(word, constant(2**63)) if is_wide else word
    size = struct.calcsize(FORMATS[kind])
    if number.kind in FLOATS:
        # C leaves the result open for a number that does not fit.
        half = 2 ** (8 * size - 1)
        low = _literal(-half if _is_signed(kind) else -1, "double").word
        fits = integer("&&", ("float", ">", word, low), ("float", "<", word, _literal(half, "double").word))
        return "provided", fits, ("convert", "double", "long", word)
    return word if size == 8 or number.kind == kind else ("fit", size, _is_signed(kind), word)


def _referent(found: _Object) -> _Object:
    if not found.type.is_reference:
        return found
    return _Object(found.type.target(), found.word if found.is_value else ("load", 8, found.word))


def _as_number(found: _Object | _Number) -> _Number:
    if isinstance(found, _Number):
        return found
    kind = found.type
    if kind.shape is Shape.ARRAY and not found.is_value:
        return _Number("pointer", found.word, kind.target())
    promoted = promoted_kind(kind.shape, kind.size, kind.is_signed)
    bits = found.word if found.is_value else ("load", kind.size, found.word)
    if promoted == "float":
        bits = "convert", "bits", "double", bits
    elif kind.size < 8:
        bits = "fit", kind.size, kind.is_signed, bits
    if kind.shape is Shape.BOOL or (kind.shape is Shape.ENUM and not kind.is_signed and kind.size >= 4):
        # The debuggers differ on what lies beyond.
        bits = words.below(bits, constant(2 if kind.shape is Shape.BOOL else 2 ** (8 * kind.size - 1)))
    return _Number(promoted, bits, kind.target() if promoted == "pointer" else None)


def _find_member(owner: _Object, *path: str) -> _Object | None:
    if not path:
        return owner
    if owner.type.shape is not Shape.STRUCT or not owner.type.size or owner.is_value:
        raise TooHard

    def part(member: Member) -> _Object:
        if member.offset is None:
            raise TooHard
        return _Object(member.type, words.plus(owner.word, member.offset))

    members = list(owner.type.members())
    found = [_referent(part(each)) for each in members if each.name == path[0]] or [
        inner for each in members if not each.name and (inner := _find_member(part(each), path[0]))
    ]
    if len(found) > 1:
        raise TooHard
    return _find_member(found[0], *path[1:]) if found else None


def _first_member(owner: _Object, *paths: str) -> _Number:
    """Each path is that of one standard library."""
    for path in paths:
        if found := _find_member(owner, *path.split(".")):
            return _as_number(found)
    raise TooHard


def _moved(pointer: _Number, sign: str, count: _Number) -> _Number:
    if pointer.target is None or not pointer.target.size or count.kind in (*FLOATS, "pointer"):
        raise TooHard
    distance = integer("*", count.word, constant(pointer.target.size))
    return pointer._replace(word=integer(sign, pointer.word, distance))


def _pointee(pointer: _Number) -> _Object:
    if pointer.target is None:
        raise TooHard
    return _Object(pointer.target, pointer.word)


def _elements(vector: _Object) -> tuple[_Number, Word]:
    """Where those of a `std::vector` or a `std::array` begin, and their count."""
    if standard.family(vector.type.tag) == "array":
        start = _first_member(vector, "_M_elems", "__elems_")
        size = constant(vector.type.size)
    elif standard.family(vector.type.tag) == "vector":
        start = _first_member(vector, "_M_impl._M_start", "__begin_")
        size = integer("-", _first_member(vector, "_M_impl._M_finish", "__end_").word, start.word)
    else:
        raise TooHard
    if start.target is None or not start.target.size or "<bool" in vector.type.tag:
        raise TooHard
    return start, integer("/", size, constant(start.target.size))


class _Lowering:
    def __init__(self, scope: Scope, frame_bases: list[list[int]]) -> None:
        self._scope = scope
        self._frame_bases = frame_bases

    def operand(self, tree: Tree) -> _Object | _Number:
        return getattr(self, "_" + tree[0])(*tree[1:])  # type: ignore[no-any-return]

    def number(self, tree: Tree) -> _Number:
        return _as_number(self.operand(tree))

    def _object(self, tree: Tree) -> _Object:
        found = self.operand(tree)
        if isinstance(found, _Number):
            raise TooHard
        return found

    _number = staticmethod(_literal)

    def _register(self, name: str) -> _Number:
        raise TooHard

    @functools.cached_property
    def _frame_base(self) -> Word | None:
        """No debugger tells how a function defines it, but a variable's address shows which way fits."""
        for variable in filter(None, map(self._scope.local, self._scope.local_names())):
            offset = locations.frame_offset(variable.listing)
            for value, register, distance in self._frame_bases if offset is not None else ():
                if variable.address == value + (offset or 0):
                    return words.plus(("register", register), distance)
        return None

    def _variable(self, variable: Variable) -> _Object:
        if variable.listing:
            base = self._frame_base if "DW_OP_fbreg" in variable.listing else None
            word, is_address = locations.read(variable.listing, base)
            return _referent(_Object(variable.type, word, not is_address))
        if variable.address is None:
            raise TooHard
        return _referent(_Object(variable.type, constant(variable.address)))

    def _name(self, name: str) -> _Object | _Number:
        if variable := self._scope.local(name):
            return self._variable(variable)
        for this in filter(None, map(self._scope.local, ("this", "__closure"))):
            owner = _pointee(_as_number(self._variable(this)))
            # gcc names a lambda's captures with a prefix.
            if member := _find_member(owner, name) or _find_member(owner, "__" + name):
                return member
        found = self._scope.outer(name)
        if isinstance(found, int):
            return _literal(found, "int" if -(2**31) <= found < 2**31 else "long")
        return self._variable(found)

    def _member(self, owner: Tree, name: str) -> _Object:
        if not (found := _find_member(self._object(owner), name)):
            raise TooHard
        return found

    def _method(self, owner: Tree, name: str) -> _Number:
        count = _elements(self._object(owner))[1]
        if name not in ("size", "empty"):
            raise TooHard
        return (
            _Number("unsigned long", count)
            if name == "size"
            else _Number("int", integer("==", count, constant(0)))
        )

    def _index(self, owner: Tree, subscript: Tree) -> _Object:
        whole, index = self.operand(owner), self.number(subscript)
        if isinstance(whole, _Number) or whole.type.shape is not Shape.STRUCT:
            return _pointee(_moved(_as_number(whole), "+", index))
        start, count = _elements(whole)
        return _pointee(_moved(start, "+", index._replace(word=words.below(index.word, count))))

    def _cast(self, name: str, stars: int, inner: Tree) -> _Number:
        if stars or name not in FORMATS:
            raise TooHard
        return _Number(name if name in RANKS else "int", _converted(self.number(inner), name))

    def _unary(self, sign: str, inner: Tree) -> _Object | _Number:
        if sign == "&":
            found = self._object(inner)
            if found.is_value:
                raise TooHard
            return _Number("pointer", found.word, found.type)
        number = self.number(inner)
        if sign == "*":
            return _pointee(number)
        if sign == "!":
            return _Number("int", integer("^", _truth(number), constant(1)))
        operator, other = {"-": ("*", -1), "+": ("*", 1), "~": ("^", -1)}[sign]
        return _calculated(operator, number, _literal(other, "int"))

    def _binary(self, sign: str, left: Tree, right: Tree) -> _Number:
        a, b = self.number(left), self.number(right)
        if sign in ("&&", "||"):
            return _Number("int", integer(sign, _truth(a), _truth(b)))
        if a.kind == "pointer" and sign in ("+", "-"):
            return _moved(a, sign, b)
        return _calculated(sign, a, b)


def _calculated(sign: str, left: _Number, right: _Number) -> _Number:
    kind = common_kind(sign, left.kind, right.kind)
    a, b = _converted(left, kind), _converted(right, kind)
    if sign in SHIFTS:
        b = words.below(right.word, constant(8 * struct.calcsize(FORMATS[kind])))
    word = ("float", sign, a, b) if kind in FLOATS else integer(sign, a, b, _is_signed(kind))
    if sign in COMPARISONS:
        return _Number("int", word)
    return _Number(kind, _converted(_Number("double" if kind in FLOATS else "long", word), kind))


def lower(text: str, scope: Scope, frame_bases: list[list[int]]) -> Word | None:
    """A word that is 1 where the condition holds and else 0. None if there is no exact one.

    Each of `frame_bases` is a way to define one: its present value, a register and the distance from that.
    """
    with contextlib.suppress(TooHard, OverflowError, RecursionError):
        if tree := syntax.parse(text):
            return _truth(_Lowering(scope, frame_bases).number(tree))
    return None
