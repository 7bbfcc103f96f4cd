"""Native values, from the debugger, and through a view where one knows their type."""

from collections.abc import Sequence

import attrs
from attrs import frozen

from dap_proxy.control.inspector import known_registers
from dap_proxy.native.records import Value
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.values import live
from dap_proxy.values.tree import MOST_CHILDREN, Context, Fixed, Joined, Node, Variable
from dap_proxy.values.views import registry
from dap_proxy.values.views.view import Shown, Subject, variable


@frozen
class Origin:
    """Where a value was found. One behind a Python object has no frame."""

    library: Library | None
    frame: NativeFrame | None = None


def _in(frame: NativeFrame) -> Origin:
    return Origin(frame.machine.library, frame)


async def present(context: Context, origin: Origin, value: Value) -> Variable:
    return (await _present_all(context, origin, [value]))[0]


async def with_views(context: Context, variables: Sequence[Variable]) -> list[Variable]:
    """Python objects and native values hold each other, so Python's side leaves the native ones to this."""
    found = list(variables)
    for at, each in enumerate(found):
        if each.unviewed:
            library, value = each.unviewed
            found[at] = await present(context, Origin(library), attrs.evolve(value, name=each.name))
    return found


async def _present_all(context: Context, origin: Origin, values: Sequence[Value]) -> list[Variable]:
    views = [await registry.show(Subject(context, value, origin.library)) for value in values]
    lines = await live.with_reprs(context, views)
    return [_variable(origin, value, shown) for value, shown in zip(values, lines, strict=True)]


def _variable(origin: Origin, value: Value, shown: Shown | None) -> Variable:
    node = Members(origin, value) if value.reference else None
    storage = None if value.address is None else range(value.address, value.address + value.size)
    memory = value.address if value.pointer is None else value.pointer
    raw = Variable(value.name, value.text, value.type, node, value.length, value.expression, memory, storage)
    if shown is None:
        return raw
    if shown.is_secondary:
        view = [variable("[Python view]", "", shown)]
        return attrs.evolve(raw, text=shown.text, node=node and Joined(view, node))
    viewed = variable(value.name, value.type, shown, [attrs.evolve(raw, name="[raw]")] if node else [])
    return attrs.evolve(viewed, expression=value.expression, memory=shown.memory or memory, storage=storage)


@frozen
class Members(Node):
    origin: Origin
    value: Value

    async def named(self, context: Context) -> Sequence[Variable]:
        return await self._page(context, 0, MOST_CHILDREN) if self.value.length is None else ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return () if self.value.length is None else await self._page(context, start, count)

    async def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        values = await context.inspector.children(self.value, start, count, context.hexadecimal)
        return await _present_all(context, self.origin, values)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        value = await context.inspector.assign(self.origin.frame, self.value, name, text)
        return await present(context, self.origin, value)


@frozen
class Locals(Node):
    frame: NativeFrame

    async def named(self, context: Context) -> Sequence[Variable]:
        values = await context.inspector.variables(self.frame, context.hexadecimal)
        return await _present_all(context, _in(self.frame), values)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        value = await context.inspector.assign(self.frame, None, name, text)
        return await present(context, _in(self.frame), value)


def machine_state(frame: NativeFrame) -> Node:
    known = known_registers(frame).items()
    return Fixed(
        [Variable(name, f"{value:#x}", expression=f"${name}", memory=value) for name, value in known]
    )


async def evaluate(context: Context, frame: NativeFrame, text: str, purpose: str) -> Variable:
    """A hover never calls a function."""
    value = await context.inspector.evaluate(frame, text, purpose != "hover", context.hexadecimal)
    return await present(context, _in(frame), value)
