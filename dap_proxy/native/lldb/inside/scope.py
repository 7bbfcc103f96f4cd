"""The types and locations of a frame's names, for `native.inside.lowering`."""

from __future__ import annotations

import re
from collections.abc import Iterator

import lldb

from dap_proxy.native.inside import lowering
from dap_proxy.native.inside.arithmetic import Number
from dap_proxy.native.inside.datum import Shape
from dap_proxy.native.inside.lowering import Member, Variable
from dap_proxy.native.inside.syntax import TooHard

from . import layouts
from .expressions import global_name
from .shapes import is_signed, shape, underlying

_VARIABLE = re.compile(r'Variable: id = \S+ name = "(.*?)",.* location = (.*), decl =(?:[^:\n]*:(\d+))?')
_STATIC = (lldb.eValueTypeVariableGlobal, lldb.eValueTypeVariableStatic)


class _Type(lowering.Type):
    def __init__(self, declared: lldb.SBType) -> None:
        self._type = kind = underlying(declared)
        self.is_reference = kind.IsReferenceType()
        self.shape = Shape.POINTER if self.is_reference else shape(kind)
        self.size, self.tag = kind.GetByteSize(), kind.GetName() or ""
        self.is_signed = is_signed(kind)

    def target(self) -> _Type:
        kind = self._type
        if self.shape is Shape.ARRAY:
            return _Type(kind.GetArrayElementType())
        return _Type(kind.GetDereferencedType() if self.is_reference else kind.GetPointeeType())

    def members(self) -> Iterator[Member]:
        kind = self._type
        if layouts.is_lost(kind):
            raise TooHard
        for field in map(kind.GetFieldAtIndex, range(kind.GetNumberOfFields())):
            offset = None if field.IsBitfield() else field.GetOffsetInBytes()
            yield Member(field.GetName() or "", offset, _Type(field.GetType()))
        virtual = {each.GetName() for each in kind.get_vbases_array()}
        for base in kind.get_bases_array():
            yield Member(
                "", None if base.GetName() in virtual else base.GetOffsetInBytes(), _Type(base.GetType())
            )


class Scope(lowering.Scope):
    def __init__(self, debugger: lldb.SBDebugger, frame: lldb.SBFrame) -> None:
        self._frame = frame
        result = lldb.SBCommandReturnObject()
        debugger.GetCommandInterpreter().HandleCommand(f"image lookup -v -a {frame.GetPC():#x}", result)
        self._listings: list[tuple[str, str, str]] = _VARIABLE.findall(result.GetOutput() or "")

    def local_names(self) -> list[str]:
        return [name for name, _, _ in self._listings]

    def _variable(self, value: lldb.SBValue, listing: str) -> Variable:
        address = value.GetLoadAddress()
        return Variable(
            _Type(value.GetType()), listing, None if address == lldb.LLDB_INVALID_ADDRESS else address
        )

    def local(self, name: str) -> Variable | None:
        value = self._frame.FindVariable(name, lldb.eNoDynamicValues)
        if not value.IsValid():
            return None
        if value.GetValueType() in _STATIC:
            return self._variable(value, "")
        # The listing also has the variables of the calls that are inlined here, and of their callers.
        line = str(value.GetDeclaration().GetLine() or "")
        own = {listing for each, listing, at in self._listings if (each, at) == (name, line)}
        return self._variable(value, own.pop() if len(own) == 1 else "ambiguous")

    def outer(self, name: str) -> Variable | int:
        found = global_name(
            self._frame.GetThread().GetProcess().GetTarget(), self._frame.GetPCAddress(), name
        )
        if isinstance(found, Number):
            return int(found.value)
        if found is None or found.GetValueType() not in _STATIC:
            raise TooHard
        return self._variable(found, "")
