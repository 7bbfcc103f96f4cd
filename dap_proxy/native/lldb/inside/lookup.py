"""Values and types that are found without a frame."""

from __future__ import annotations

from collections.abc import Iterator

import lldb

from dap_proxy.native.inside.datum import Shape

from .shapes import shape, underlying

_ANONYMOUS = "(anonymous namespace)::"


def _candidates(target: lldb.SBTarget, module: lldb.SBModule, name: str) -> Iterator[lldb.SBType]:
    """lldb misses a template that GCC spells differently (`long int`), but finds its constructors."""
    yield from module.FindTypes(name)
    if "<" in name:
        short = name.partition("<")[0].rpartition("::")[2]
        for function in (short, "~" + short):
            for found in module.FindFunctions(function, lldb.eFunctionNameTypeMethod):
                block = found.GetBlock() if found.GetBlock().IsValid() else found.GetFunction().GetBlock()
                for variable in block.GetVariables(target, True, False, False):
                    yield variable.GetType().GetPointeeType().GetUnqualifiedType()


def _struct(target: lldb.SBTarget, module: lldb.SBModule, name: str) -> lldb.SBType | None:
    name = name.replace(_ANONYMOUS, "")
    for kind in _candidates(target, module, name):
        is_named = (kind.GetName() or "").replace(_ANONYMOUS, "").replace(" ", "") == name.replace(" ", "")
        if is_named and shape(kind) is Shape.STRUCT and kind.GetByteSize():
            return kind
    return None


def value_at(target: lldb.SBTarget, module: lldb.SBModule, name: str, address: int) -> lldb.SBValue | None:
    """The object at an address, as its dynamic type if it has one."""
    kind = _struct(target, module, name)
    if kind is None:
        return None
    value = target.CreateValueFromAddress("value", lldb.SBAddress(address, target), kind)
    if underlying(kind).IsPolymorphicClass():
        dynamic = value.AddressOf().GetDynamicValue(lldb.eDynamicDontRunTarget)
        if dynamic.IsValid() and dynamic.GetError().Success():
            return dynamic.Dereference()
    return value


def pointed_types(target: lldb.SBTarget, function: int) -> Iterator[tuple[str, int]]:
    block = target.ResolveLoadAddress(function).GetFunction().GetBlock()
    for variable in block.GetVariables(target, True, True, False):
        kind = variable.GetType().GetPointeeType().GetUnqualifiedType()
        if kind.IsValid() and shape(kind) is Shape.STRUCT:
            yield kind.GetName(), kind.GetByteSize()
