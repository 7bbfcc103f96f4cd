"""What the views of lists share: the line, the pages, and the list that Python gets."""

from collections.abc import Awaitable, Callable, Sequence

import attrs

from dap_proxy.values import rows
from dap_proxy.values.tree import MOST_CHILDREN, Context, Node, Variable
from dap_proxy.values.view import LEADING, Shown, listed, variable

Items = Callable[[Context, range], Awaitable[Sequence[Shown]]]


@attrs.frozen
class Pages(Node):
    items: Items
    length: int

    async def named(self, context: Context) -> Sequence[Variable]:
        return ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        page = range(self.length)[start : start + count]
        found = zip(page, await self.items(context, page), strict=True)
        return [variable(f"[{at}]", "", await rows.completed(context, shown)) for at, shown in found]


async def show(context: Context, items: Items, length: int, is_tuple: bool = False) -> Shown:
    count = min(length, MOST_CHILDREN if context.is_whole else LEADING)
    found = await items(context, range(count))
    # For `py`, which needs no texts, there is no budget.
    is_copied = context.is_whole and context.budget.left
    texts = [await rows.whole(context, it.array) if it.array and is_copied else it.text for it in found]
    text = listed(texts, length, count)
    sources = [each.python for each in found]
    python = {"tuple" if is_tuple else "list": sources} if count == length and all(sources) else None
    if python and not is_tuple and all(each and "value" in each for each in sources):
        python = {"value": [each["value"] for each in sources if each]}
    return Shown(f"({text[1:-1]})" if is_tuple else text, Pages(items, length), length, python=python)
