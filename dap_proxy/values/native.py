"""Native values, from the debugger, and through a view where one knows their type."""

from collections.abc import Sequence

import attrs
from attrs import frozen

from dap_proxy.binary import names
from dap_proxy.inspection import expressions
from dap_proxy.native.records import FrameRef, Value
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


async def _assign(context: Context, origin: Origin, reference: int, name: str, text: str) -> Variable:
    target, frame = context.runner.target, origin.frame
    target.live  # noqa: B018
    if frame is None:
        await target.native.halt([context.tid])
        place = FrameRef(context.tid, (await target.native.registers(context.tid))["rsp"], 0)
    else:
        place = await expressions.prepare(target, context.tid, frame)
        text = await expressions.in_c(target, context.tid, frame, text)
    if frame and expressions.is_cython(frame) and not reference:
        name_in_c = await expressions.in_c(target, context.tid, frame, name)
        return await present(
            context, origin, await target.native.evaluate(place, f"{name_in_c} = {text}", False)
        )
    return await present(context, origin, await target.native.assign(place, reference, name, text))


@frozen
class Members(Node):
    origin: Origin
    value: Value

    async def named(self, context: Context) -> Sequence[Variable]:
        return await self._page(context, 0, MOST_CHILDREN) if self.value.length is None else ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return () if self.value.length is None else await self._page(context, start, count)

    async def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        native = context.runner.target.native
        await native.halt([context.tid])
        values = await native.children(self.value.reference, start, count, context.hexadecimal)
        # The class may be only declared in the part of a huge library that has been read.
        is_opaque = not values and self.value.length is None and self.value.layout
        if is_opaque and await context.runner.target.code.load_name(names.words(self.value.layout[0])[-1]):
            return await self._page(context, start, count)
        return await _present_all(context, self.origin, values)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await _assign(context, self.origin, self.value.reference, name, text)


@frozen
class Locals(Node):
    frame: NativeFrame

    async def named(self, context: Context) -> Sequence[Variable]:
        values = await expressions.variables(
            context.runner.target, context.tid, self.frame, context.hexadecimal
        )
        return await _present_all(context, _in(self.frame), values)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await _assign(context, _in(self.frame), 0, name, text)


def registers(frame: NativeFrame, is_innermost: bool) -> Node:
    """Of an older frame, only the registers that a call preserves are known."""
    preserved = ("rbx", "rbp", "rsp", "r12", "r13", "r14", "r15", "rip")
    known = {
        name: value for name, value in frame.machine.registers.items() if is_innermost or name in preserved
    }
    return Fixed(
        [Variable(name, f"{value:#x}", expression=f"${name}", memory=value) for name, value in known.items()]
    )


async def evaluate(context: Context, frame: NativeFrame, text: str, purpose: str) -> Variable:
    """A hover never calls a function."""
    target = context.runner.target
    value = await expressions.evaluate(
        target, context.tid, frame, text, purpose != "hover", context.hexadecimal
    )
    return await present(context, _in(frame), value)


async def complete(context: Context, frame: NativeFrame, text: str) -> list[str]:
    target = context.runner.target
    if expressions.is_cython(frame):
        return [each.name for each in await expressions.variables(target, context.tid, frame)]
    return await target.native.complete(await expressions.prepare(target, context.tid, frame), text)
