"""Keeps from lldb's compiler the types that crash it.

gcc leaves some template arguments out of its debug information, so a class may have a base of the same name.
Every `std::optional` of a type with a destructor contains such a class. The compiler takes it for its own
base, and recurses without end when it lays out anything that holds it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

import lldb

from .frames import Failure
from .shapes import underlying

_COMPLAINT = (
    "lldb crashes when it compiles an expression with {}, which holds or leads to a std::optional that gcc "
    'has compiled. Read members and elements without calls, or use "MIMode": "gdb".'
)
_fatal: dict[str, bool] = {}


def _class(kind: lldb.SBType) -> lldb.SBType:
    """Without the pointers, references and arrays around it."""
    while (kind := underlying(kind)).IsPointerType() or kind.IsReferenceType() or kind.IsArrayType():
        kind = kind.GetArrayElementType() if kind.IsArrayType() else kind.GetPointeeType()
    return kind


def _bases(kind: lldb.SBType) -> list[lldb.SBType]:
    return [underlying(each.GetType()) for each in kind.get_bases_array()]


def _methods(kind: lldb.SBType) -> Iterator[lldb.SBTypeMemberFunction]:
    return map(kind.GetMemberFunctionAtIndex, range(kind.GetNumberOfMemberFunctions()))


def _member_names(kind: lldb.SBType) -> set[str]:
    own = {each.GetName() for each in (*kind.get_fields_array(), *_methods(kind))}
    return own.union(*map(_member_names, _bases(kind)))


def _is_fatal(kind: lldb.SBType) -> bool:
    while (kind := underlying(kind)).IsArrayType():
        kind = kind.GetArrayElementType()
    name = kind.GetName() or ""
    if name in _fatal:
        return _fatal[name]
    bases = _bases(kind)
    parts = [*bases, *(each.GetType() for each in kind.get_fields_array())]
    is_fatal = any(each.GetName() == name for each in bases) or any(map(_is_fatal, parts))
    if "(" not in name:
        # Unnamed classes share a name.
        _fatal[name] = is_fatal
    return is_fatal


def _next_types(kind: lldb.SBType, words: Collection[str]) -> Iterator[lldb.SBType]:
    """What an expression of these words can get from an object: by a member, a method or an operator."""
    yield from _bases(kind)
    yield from (each.GetType() for each in kind.get_fields_array() if each.GetName() in words)
    for method in _methods(kind):
        if (method.GetName() or "") in (*words, "operator*", "operator->", "operator[]"):
            yield method.GetReturnType()


def _crashes_compiler(kind: lldb.SBType, words: Collection[str]) -> bool:
    """For a variable of this type, in an expression that has these identifiers."""
    waiting, seen = [kind], set()
    while waiting:
        kind = _class(waiting.pop())
        if kind.GetName() not in seen:
            seen.add(kind.GetName())
            if _is_fatal(kind):
                return True
            waiting += _next_types(kind, words)
    return False


def check(frame: lldb.SBFrame, text: str) -> bool:
    """Whether the text may be compiled as a method of the frame's class. Raises Failure if not at all."""
    words, this = set(re.findall(r"\w+", text)), frame.FindVariable("this")
    is_safe = not (this.IsValid() and _crashes_compiler(this.GetType(), words))
    # Outside the class, a member's name would stand for a global of that name.
    members = set() if is_safe else _member_names(_class(this.GetType()))
    for name in re.findall(r"(?<![\w.])(?<!->)(?<!::)\w+", text):
        found = frame.FindVariable(name)
        if _crashes_compiler(found.GetType(), words) if found.IsValid() else name in members:
            raise Failure(_COMPLAINT.format(name if found.IsValid() else "this"))
    return is_safe
