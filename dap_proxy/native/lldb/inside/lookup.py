"""Values and types that are found without a frame."""

from __future__ import annotations

from collections.abc import Iterator

import lldb

from .shapes import Shape, shape, underlying


def value_at(target: lldb.SBTarget, module: lldb.SBModule, name: str, address: int) -> lldb.SBValue | None:
    """The object at an address, as its dynamic type if it has one."""
    found = module.FindTypes(name.replace("(anonymous namespace)::", ""))
    kinds = [kind for kind in found if shape(kind) is Shape.STRUCT and kind.GetByteSize()]
    exact = [kind for kind in kinds if kind.GetName() == name]
    if not exact and not ("(anonymous namespace)" in name and len(kinds) == 1):
        return None
    kind = (exact or kinds)[0]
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
