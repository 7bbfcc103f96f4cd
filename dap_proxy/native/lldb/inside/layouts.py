"""Works around lldb 19's wrong offsets in a class that it meets as a declaration before its definition.

It then lays the class out by itself, and gives one byte to a member whose type is only declared, as
`std::ostringstream` always is. gcc defines a class with virtual functions in only one unit.
"""

from __future__ import annotations

import re
import struct

import lldb

from .shapes import read_some, underlying

COMPLAINT = "lldb has lost the layout of this class, which gdb shows"
_TYPE_INFO = "typeinfo for "
_STREAM = re.compile(r"std::(__\w+::)?basic_\w*stream<.*>")
_IS_AFFECTED = "version 19." in lldb.SBDebugger.GetVersionString()
_met: set[tuple[str, str]] = set()
_lost: dict[str, bool] = {}


def _meet(target: lldb.SBTarget, module: lldb.SBModule, name: str) -> None:
    """A class's RTTI record points to those of its bases."""
    if (key := (module.GetUUIDString() or str(module), name)) in _met:
        return
    _met.add(key)
    record = module.FindSymbol(_TYPE_INFO + name)
    if record.IsValid():
        content = read_some(
            target.GetProcess(), record.GetStartAddress().GetLoadAddress(target), record.GetSize()
        )
        for (word,) in struct.iter_unpack("Q", content[: len(content) & -8]):
            base = target.ResolveLoadAddress(word).GetSymbol().GetName() or ""
            if base.startswith(_TYPE_INFO):
                _meet(target, module, base.removeprefix(_TYPE_INFO))
        module.FindFirstType(name)


def meet_definitions(target: lldb.SBTarget, place: lldb.SBAddress) -> None:
    """Looks up the class of the method at a place, and its bases, before anything else refers to them."""
    if _IS_AFFECTED and (owner := (place.GetSymbol().GetName() or "").partition("(")[0].rpartition("::")[0]):
        _meet(target, place.GetModule(), owner)


def _overlaps(member: lldb.SBTypeMember, following: int) -> bool:
    kind = underlying(member.GetType())
    return bool(_STREAM.fullmatch(kind.GetName() or "")) and following - member.GetOffsetInBytes() <= 8


def is_lost(kind: lldb.SBType) -> bool:
    """Whether a stream has no room in the class, or in a part of it."""
    if not _IS_AFFECTED or not (kind := underlying(kind)).GetName():
        return False
    if kind.GetName() not in _lost:
        members = list(map(kind.GetFieldAtIndex, range(kind.GetNumberOfFields())))
        bases = map(kind.GetDirectBaseClassAtIndex, range(kind.GetNumberOfDirectBaseClasses()))
        ends = [*(each.GetOffsetInBytes() for each in members[1:]), kind.GetByteSize()]
        _lost[kind.GetName()] = any(map(_overlaps, members, ends)) or any(
            is_lost(each.GetType()) for each in (*bases, *members)
        )
    return _lost[kind.GetName()]
