"""The [C++ view] of a Python object: the C++ object or C struct behind it."""

import contextlib
from collections.abc import Sequence

from dap_proxy.cpython.heap import Type
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import Value
from dap_proxy.process.libraries import Library
from dap_proxy.process.memory import Unreadable
from dap_proxy.values import instances, numpy_array, probes, torch_tensor
from dap_proxy.values.tree import Context, Variable
from dap_proxy.values.view import Shown, variable

NAME = "[C++ view]"
_ARRAYS = {numpy_array.TYPE: numpy_array.of_object, torch_tensor.TYPE: torch_tensor.of_object}
_PLAIN_ARRAYS = (numpy_array.TYPE, "Tensor", "Parameter")


def array(context: Context, address: int, lineage: Sequence[Type]) -> Shown | None:
    with contextlib.suppress(Unreadable):
        for kind in lineage:
            if kind.name in _ARRAYS:
                return _ARRAYS[kind.name](context, address)
    return None


def plain_array(context: Context, address: int) -> Shown | None:
    """A subclass, such as a masked array, may mean something else than its memory says."""
    lineage = context.objects.lineage(address)
    return array(context, address, lineage) if lineage and lineage[0].name in _PLAIN_ARRAYS else None


async def of(context: Context, address: int) -> list[Variable]:
    """Trouble on the native side does not keep the object's other children from showing."""
    try:
        return await _views(context, address)
    except Ended:
        raise
    except UserError as error:
        return [Variable(NAME, f"<{error}>")]


async def _views(context: Context, address: int) -> list[Variable]:
    lineage = context.objects.lineage(address)
    if not lineage:
        return []
    if shown := array(context, address, lineage):
        return [variable(NAME, "", shown)]
    if held := instances.bound(context, address, lineage):
        names = [NAME] if len(held) == 1 else [f"[C++ view: {each.type_name}]" for each in held]
        return [await _bound(context, name, each) for name, each in zip(names, held, strict=True)]
    with contextlib.suppress(Unreadable):
        for kind in lineage:
            if found := await _struct(context, address, kind):
                return [Variable(NAME, found[1].text, unviewed=found)]
    return []


async def _bound(context: Context, name: str, held: instances.Bound) -> Variable:
    if not held.address:
        return Variable(name, "<not constructed>", held.type_name)
    # The dynamic type may be another library's.
    is_virtual = probes.dynamic_type(context, held.address)
    hints = (*held.hints, context.memory.integer(held.address)) if is_virtual else held.hints
    libraries = [each for each in dict.fromkeys(map(context.libraries.at, hints)) if each and each.lines.size]
    libraries = [each for each in libraries if not each.exported("PyEval_EvalCode")]
    for library in libraries:
        await context.inspector.load(library)
    for library in libraries:
        value = await context.inspector.value_at(library, held.type_name, held.address, context.hexadecimal)
        if value:
            return Variable(name, value.text, unviewed=(library, value))
    text = f"<at {held.address:#x}; no debug information was found for it. Is the extension built with -g?>"
    return Variable(name, text, is_virtual or held.type_name, memory=held.address)


async def _struct(context: Context, address: int, kind: Type) -> tuple[Library, Value] | None:
    """Nothing ties a class to its struct, so one is taken only if it is a Python object of the right size."""
    inspector, code = context.inspector, instances.functions(context, kind)
    if not code:
        return None
    libraries = list(dict.fromkeys(code.values()))
    for library in libraries:
        await inspector.load(library)

    async def first_fit(names: Sequence[str]) -> tuple[Library, Value] | None:
        for name in names:
            for library in libraries:
                value = await inspector.value_at(library, name, address, context.hexadecimal)
                if value and value.size == kind.basic_size and "_object" in value.layout[1:]:
                    return library, value
        return None

    if found := await first_fit(instances.conventional_names(kind, code)):
        return found
    used = {name for name, size in await inspector.pointed_types(list(code)) if size == kind.basic_size}
    fits = [found for name in used if (found := await first_fit([name]))]
    return fits[0] if len(fits) == 1 else None
