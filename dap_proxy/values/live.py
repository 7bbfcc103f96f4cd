"""Python values as the agent gives them."""

from collections.abc import Sequence
from typing import Any

import attrs

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.protocol.wire import Json
from dap_proxy.values import cpp_view
from dap_proxy.values.tree import MOST_CHILDREN, Context, Node, Variable
from dap_proxy.values.views.view import Shown

# How long the program's own code may run: for lines that nobody asked for by name, for a value that is
# looked at, and for one in the console.
LINE_SECONDS = 2
LOOK_SECONDS = 5
CONSOLE_SECONDS = 60


async def ask(context: Context, operation: str, seconds: float = LOOK_SECONDS, /, **arguments: Any) -> Any:
    return await context.inspector.ask_python(operation, arguments, seconds)


def style(context: Context) -> Json | None:
    return {"hex": True} if context.hexadecimal else None


def from_agent(data: Json) -> Variable:
    node = Live(data["reference"], data.get("address"), "length" in data) if "reference" in data else None
    return Variable(
        data["name"], data["value"], data["type"], node, data.get("length"), data.get("evaluateName")
    )


async def with_reprs(context: Context, lines: Sequence[Shown | None]) -> list[Shown | None]:
    """Asks in one call for the texts that only Python knows. If it cannot say, those from memory stay."""
    found = list(lines)
    wanted = {at: each for at, each in enumerate(lines) if each and each.before_repr is not None}
    if not wanted:
        return found
    try:
        sources = [each.python for each in wanted.values()]
        texts = await ask(context, "texts", LINE_SECONDS, sources=sources, style=style(context))
    except Ended:
        raise
    except UserError:
        return found
    for (at, each), text in zip(wanted.items(), texts, strict=True):
        if text is not None:
            found[at] = attrs.evolve(each, text=f"{each.before_repr}{text}")
    return found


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
        return [from_agent(data) for data in found]

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        return from_agent(
            await ask(context, "assign", frame=None, reference=self.reference, scope="", name=name, text=text)
        )
