"""Native values, from the debugger."""

from collections.abc import Sequence

from attrs import frozen

from dap_proxy.control import expressions
from dap_proxy.mixed.frames import NativeFrame
from dap_proxy.native.records import Value
from dap_proxy.values.tree import MOST_CHILDREN, Context, Fixed, Node, Variable


async def present(context: Context, frame: NativeFrame, value: Value) -> Variable:
    node = Members(frame, value) if value.reference else None
    storage = None if value.address is None else range(value.address, value.address + value.size)
    memory = value.address if value.pointer is None else value.pointer
    return Variable(value.name, value.text, value.type, node, value.length, value.expression, memory, storage)


async def _present_all(context: Context, frame: NativeFrame, values: Sequence[Value]) -> list[Variable]:
    return [await present(context, frame, value) for value in values]


async def _assign(context: Context, frame: NativeFrame, reference: int, name: str, text: str) -> Variable:
    image = context.runner.image
    image.live  # noqa: B018
    place = await expressions.prepare(image, context.tid, frame)
    text = await expressions.in_c(image, context.tid, frame, text)
    if expressions.is_cython(frame) and not reference:
        target = await expressions.in_c(image, context.tid, frame, name)
        return await present(context, frame, await image.native.evaluate(place, f"{target} = {text}", False))
    return await present(context, frame, await image.native.assign(place, reference, name, text))


@frozen
class Members(Node):
    frame: NativeFrame
    value: Value

    async def named(self, context: Context) -> Sequence[Variable]:
        return await self._page(context, 0, MOST_CHILDREN) if self.value.length is None else ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return () if self.value.length is None else await self._page(context, start, count)

    async def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        native = context.runner.image.native
        await native.halt([context.tid])
        values = await native.children(self.value.reference, start, count, context.hexadecimal)
        return await _present_all(context, self.frame, values)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await _assign(context, self.frame, self.value.reference, name, text)


@frozen
class Locals(Node):
    frame: NativeFrame

    async def named(self, context: Context) -> Sequence[Variable]:
        values = await expressions.variables(
            context.runner.image, context.tid, self.frame, context.hexadecimal
        )
        return await _present_all(context, self.frame, values)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await _assign(context, self.frame, 0, name, text)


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
    image = context.runner.image
    value = await expressions.evaluate(
        image, context.tid, frame, text, purpose != "hover", context.hexadecimal
    )
    return await present(context, frame, value)


async def complete(context: Context, frame: NativeFrame, text: str) -> list[str]:
    image = context.runner.image
    if expressions.is_cython(frame):
        return [each.name for each in await expressions.variables(image, context.tid, frame)]
    return await image.native.complete(await expressions.prepare(image, context.tid, frame), text)
