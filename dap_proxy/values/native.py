"""Native values, from the debugger, and through a view where one knows their type."""

import re
from collections.abc import Iterator, Sequence

import attrs
from attrs import frozen

from dap_proxy.control.inspector import known_registers
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.native.records import Value
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.cython import VARIABLE
from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.values import live, reference_counts, rows
from dap_proxy.values.tree import MOST_CHILDREN, Context, Fixed, Joined, Node, Variable
from dap_proxy.values.view import Shown, Subject, cut, variable
from dap_proxy.values.views import numbers, registry

UNSET = "<not yet initialized>"
_BRACES = str.maketrans("[]", "{}")


@frozen
class Origin:
    """Where a value was found. One behind a Python object has no frame."""

    library: Library | None
    frame: NativeFrame | None = None


def origin_of(frame: NativeFrame) -> Origin:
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


def _inner(value: Value) -> Iterator[Value]:
    return (piece for piece in value.pieces if isinstance(piece, Value))


async def _present_all(context: Context, origin: Origin, values: Sequence[Value]) -> list[Variable]:
    """The structs inside a line get their views too. The outer values spend the budget first."""
    every, views = list(values), list[Shown | None]()
    for value in every:
        views.append(await registry.show(Subject(context, value, origin.library, origin.frame)))
        if views[-1] is None:
            every += _inner(value)
    lines = dict(zip(map(id, every), await live.completed(context, views), strict=True))

    def text(value: Value) -> str:
        if shown := lines[id(value)]:
            return shown.text
        return "".join(it if isinstance(it, str) else text(it) for it in value.pieces) or value.text

    found = []
    for value in values:
        made, line = _variable(origin, value, lines[id(value)]), text(value)
        if context.is_whole and made.array and value.plain is None and not lines[id(value)]:
            line = (await rows.whole(context, made.array)).translate(_BRACES)
        made = attrs.evolve(made, text=cut(line) if value.pieces and not context.is_whole else line)
        found.append(await reference_counts.corrected(context, value, made))
    return found


def _indexable(value: Value, shown: Shown) -> str | None:
    """An expression for an array that takes the names of its elements as subscripts."""
    name = (value.expression or "").strip("()").removeprefix("this->")
    if value.is_counted and len(value.axes) == 1:
        return f"({(value.expression or '').rpartition(',')[0]})"
    return f"py {name}" if shown.python and name.isidentifier() and not name.startswith(VARIABLE) else None


def _variable(origin: Origin, value: Value, shown: Shown | None) -> Variable:
    node = Members(origin, value) if value.reference else None
    storage = None if value.address is None else range(value.address, value.address + value.size)
    memory = value.address if value.pointer is None else value.pointer
    raw = Variable(value.name, value.text, value.type, node, value.length, value.expression, memory, storage)
    if shown is None:
        return attrs.evolve(raw, array=numbers.array_of(value))
    if shown.is_secondary:
        view = [variable("[Python view]", "", shown)]
        return attrs.evolve(raw, text=shown.text, node=node and Joined(view, node))
    shown = rows.with_path(shown, _indexable(value, shown))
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


def _unset(frame: NativeFrame, value: Value) -> Variable:
    """No view reads it, and no Python code gets it. It can be set and watched."""
    raw = _variable(origin_of(frame), value, None)
    return attrs.evolve(
        raw, text=UNSET, node=Fixed([attrs.evolve(raw, name="[raw]")]), length=None, array=None
    )


@frozen
class Locals(Node):
    frame: NativeFrame

    async def named(self, context: Context) -> Sequence[Variable]:
        inspector, frame = context.inspector, self.frame
        try:
            values = await inspector.variables(frame, context.hexadecimal)
        except Ended:
            raise
        except UserError as error:
            return [Variable("[no variables]", str(error))]
        returned = await inspector.returned(frame, context.hexadecimal)
        values = [returned, *values] if returned else values
        ready = [value for value in values if not inspector.is_unset(frame, value)]
        shown = {each.name: each for each in await _present_all(context, origin_of(frame), ready)}
        return [shown.get(value.name) or _unset(frame, value) for value in values]

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        value = await context.inspector.assign(self.frame, None, name, text)
        return await present(context, origin_of(self.frame), value)


def machine_state(frame: NativeFrame) -> Node:
    known = known_registers(frame).items()
    return Fixed(
        [Variable(name, f"{value:#x}", expression=f"${name}", memory=value) for name, value in known]
    )


async def evaluate(context: Context, frame: NativeFrame, text: str, purpose: str) -> Variable:
    """A hover never calls a function. The console shows what is there even if it is not initialized."""
    inspector = context.inspector
    if purpose == "hover" and frame.place is None:
        # The debugger would take seconds to read a large library, and find no variable in it.
        raise UserError(f"{text} is not known here, since this function has no debug information.")
    if purpose in ("hover", "watch") and re.fullmatch(r"\w+", text):
        for value in await inspector.variables(frame, only=[text]):
            if inspector.is_unset(frame, value):
                return _unset(frame, value)
    value = await inspector.evaluate(frame, text, purpose != "hover", context.hexadecimal, context.is_whole)
    return await present(context, origin_of(frame), value)
