"""Python objects that are known by address: from memory, and from Python only for what memory cannot say."""

import contextlib
from collections.abc import Sequence

import attrs

from dap_proxy.cpython import containers
from dap_proxy.cpython.heap import Kind
from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.target.safety import Unsafe
from dap_proxy.values import cpp_view, holders, instances, live
from dap_proxy.values.tree import MOST_CHILDREN, Context, Fixed, Node, Variable
from dap_proxy.values.view import Shown, variable

# Containers longer than this are paged by the editor, as `agent.values` has it.
_PAGED_FROM = 100


def show(context: Context, address: int, may_run: bool = True) -> Shown:
    """Python gets the address only if a whole object is there."""
    objects = context.objects
    found, lineage = objects.describe(address), objects.lineage(address)
    if not found.type_name or not lineage:
        return Shown(found.text)
    kind, is_whole = lineage[0], objects.is_object(address)
    if not instances.is_constructed(context, address, lineage):
        return Shown(f"<{kind.name} object at {address:#x}, not constructed>")
    python = {"address": address} if is_whole else None
    if is_whole and (array := cpp_view.plain_array(context, address)):
        attributes = [Variable("[Python view]", found.text, kind.name, _Attributes(address))] * may_run
        return attrs.evolve(array, facts=[*array.facts, *attributes], python=python)
    may_run = may_run and is_whole
    before_repr = "" if may_run and not holders.is_exact(found.text) else None
    if kind.kind in containers.CONTAINERS:
        length = found.length if (found.length or 0) > _PAGED_FROM else None
        items = _Items(address, length is not None, may_run) if found.expandable else None
        pieces, text = holders.pieces_of(found.text), found.text
        if len(pieces) > 1:
            with holders.sharing(context) as inner:
                parts = holders.parts(inner, pieces)
            text = holders.line(context, parts)
            is_exact = holders.is_exact("".join(it for it in pieces if isinstance(it, str)))
            before_repr = None if is_exact and not any(map(holders.lacks_elements, parts)) else before_repr
        return Shown(text, items, length, python=python, before_repr=before_repr)
    expands = found.expandable or (
        kind.kind is Kind.OTHER and (may_run or instances.is_native(context, lineage))
    )
    contents = _Attributes(address, may_run) if expands else None
    return Shown(found.text, contents, python=python, before_repr=before_repr)


async def variables(context: Context, pairs: Sequence[tuple[str, int]], may_run: bool) -> list[Variable]:
    lines = await live.completed(context, [show(context, address, may_run) for _, address in pairs])
    return [
        variable(name, "".join(kind.name for kind in context.objects.lineage(address)[:1]), shown)
        for (name, address), shown in zip(pairs, lines, strict=True)
        if shown
    ]


async def _opened(context: Context, address: int) -> Node:
    """An evaluation may have freed the object since its line was shown."""
    if not context.objects.is_object(address):
        raise UserError(f"There is no whole Python object at {address:#x}.")
    return live.from_agent(await live.ask(context, "open", address=address)).node or Fixed(())


@attrs.frozen
class _Items(Node):
    """From memory, so that looking takes no reference and runs no code."""

    address: int
    is_paged: bool
    may_run: bool

    async def named(self, context: Context) -> Sequence[Variable]:
        return () if self.is_paged else await self._page(context, 0, _PAGED_FROM)

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        return await self._page(context, start, count) if self.is_paged else ()

    async def _page(self, context: Context, start: int, count: int) -> list[Variable]:
        return await variables(context, context.objects.children(self.address, start, count), self.may_run)

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        node = await _opened(context, self.address)
        return await node.assign(context, name, text)


@attrs.frozen
class _Attributes(Node):
    """As at a Python stop where Python can run, and else those that the object stores."""

    address: int
    may_run: bool = True

    async def named(self, context: Context) -> Sequence[Variable]:
        notes = []
        if self.may_run:
            try:
                node = await _opened(context, self.address)
                return await node.named(context)
            except Ended:
                raise
            except UserError as error:
                notes.append(memory_note(error))
        stored = await variables(context, context.objects.children(self.address, 0, MOST_CHILDREN), False)
        return [*await cpp_view.of(context, self.address), *stored, *notes]

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        """For a container that memory does not know as one, such as a long deque."""
        is_deque = any(each.name == "collections.deque" for each in context.objects.lineage(self.address))
        if self.may_run and is_deque:
            with contextlib.suppress(Unsafe):
                node = await _opened(context, self.address)
                return await node.indexed(context, start, count)
        return ()

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        node = await _opened(context, self.address)
        return await node.assign(context, name, text)


def memory_note(error: UserError) -> Variable:
    return Variable("[read from memory]", error.reason if isinstance(error, Unsafe) else str(error))
