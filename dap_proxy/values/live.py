"""Python values as the agent gives them."""

from collections.abc import Sequence
from typing import Any

import attrs

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.protocol.wire import Json
from dap_proxy.values import cpp_view, holders, rows
from dap_proxy.values.tree import LINE_SECONDS, LOOK_SECONDS, MOST_CHILDREN, Context, Node, Variable
from dap_proxy.values.view import Shown, variable

_ARRAY_CLASSES = ("ndarray", "Tensor", "Parameter")


async def ask(context: Context, operation: str, seconds: float = LOOK_SECONDS, /, **arguments: Any) -> Any:
    return await context.inspector.ask_python(operation, arguments, seconds)


def style(context: Context) -> Json | None:
    return (
        {"hex": context.hexadecimal, "whole": context.is_whole}
        if context.hexadecimal or context.is_whole
        else None
    )


def from_agent(data: Json) -> Variable:
    node = Live(data["reference"], data.get("address"), "length" in data) if "reference" in data else None
    return Variable(
        data["name"], data["value"], data["type"], node, data.get("length"), data.get("evaluateName")
    )


async def viewed(context: Context, data: Json) -> Variable:
    """An array or a tensor reads as it does at a native stop. The agent keeps alive what has a reference."""
    found, array = from_agent(data), None
    if found.node and "address" in data and data["type"] in _ARRAY_CLASSES:
        array = cpp_view.plain_array(context, data["address"])
    elif "pieces" in data:
        return attrs.evolve(found, text=await _joined(context, data["pieces"]))
    # PyTorch can print a nested tensor, or one inside `torch.func.grad`, whose memory is not understood.
    if array is None or not array.array:
        return found
    array = attrs.evolve(array, facts=[*array.facts, attrs.evolve(found, name="[Python view]")])
    array = rows.with_path((await completed(context, [array]))[0] or array, found.expression)
    shown = variable(found.name, found.type, array)
    return attrs.evolve(shown, expression=found.expression)


async def completed(context: Context, lines: Sequence[Shown | None]) -> list[Shown | None]:
    """Asks in one call for the texts that only Python knows. If it cannot say, those from memory stay."""
    found = [each and await rows.completed(context, each) for each in lines]
    if context.is_whole:
        found = [each and await _whole(context, each) for each in found]
    wanted = {at: each for at, each in enumerate(found) if each and each.before_repr is not None}
    if not wanted:
        return found
    try:
        sources = [each.python for each in wanted.values()]
        texts = await ask(context, "texts", LINE_SECONDS, sources=sources, style=style(context))
    except Ended:
        raise
    except UserError:
        return found
    for (at, each), pieces in zip(wanted.items(), texts, strict=True):
        if pieces is not None:
            found[at] = attrs.evolve(each, text=f"{each.before_repr}{await _joined(context, pieces)}")
    return found


async def _joined(context: Context, pieces: holders.Pieces) -> str:
    if len(pieces) == 1:
        return str(pieces[0])
    with holders.sharing(context) as inner:
        return holders.line(context, [*filter(None, await completed(inner, holders.parts(inner, pieces)))])


async def _whole(context: Context, shown: Shown) -> Shown:
    is_object = "address" in (shown.python or ())
    if shown.array and not (is_object and shown.array.obstacle and not shown.array.python):
        return attrs.evolve(shown, text=await rows.whole(context, shown.array))
    return attrs.evolve(shown, before_repr="") if is_object else shown


@attrs.frozen
class Live(Node):
    reference: int
    # None for debugpy's groups, such as "special variables".
    address: int | None
    is_paged: bool

    async def named(self, context: Context) -> Sequence[Variable]:
        own = () if self.is_paged else await self._page(context, 0, MOST_CHILDREN)
        return [*(await cpp_view.of(context, self.address) if self.address else ()), *own]

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return await self._page(context, start, count) if self.is_paged else ()

    async def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        found = await ask(
            context, "children", reference=self.reference, start=start, count=count, style=style(context)
        )
        return [await viewed(context, data) for data in found]

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return await viewed(
            context,
            await ask(
                context, "assign", frame=None, reference=self.reference, scope="", name=name, text=text
            ),
        )
