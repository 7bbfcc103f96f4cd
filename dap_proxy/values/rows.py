"""An array as the editor shows it: one line with its statistics, and rows that open down to the elements."""

import ast
import math
import re
from collections.abc import Sequence
from typing import Any

import attrs

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.process.memory import Unreadable
from dap_proxy.protocol.wire import Json
from dap_proxy.target.safety import Unsafe
from dap_proxy.values.arrays import Array
from dap_proxy.values.statistics import MOST_IN_LINE, Statistics
from dap_proxy.values.tree import CONSOLE_SECONDS, LINE_SECONDS, LOOK_SECONDS, Context, Node, Variable
from dap_proxy.values.view import LEADING, Shown, listed, variable

STATISTICS = "[statistics]"
_SPECIAL = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf, "true": True, "false": False}


def _line(context: Context, array: Array, statistics: Statistics | None, end: str) -> str:
    """A row leaves out what its array has said."""
    heading = "" if array.index else f"{array.dtype} {array.shape} {array.device}"
    middle = statistics.text(array.element, context.hexadecimal) if statistics else ""
    return " ".join(filter(None, (heading, middle, end)))


def _listed(context: Context, array: Array, elements: Sequence[Any]) -> str:
    return listed((array.text(each, context.hexadecimal) for each in elements), array.count)


def _shown(array: Array, text: str, lacks_statistics: bool, has_rows: bool = True) -> Shown:
    facts = [Variable(STATISTICS, "...", node=_Statistics(array), is_lazy=True)] * lacks_statistics
    if not array.index:
        facts += [
            Variable("dtype", array.dtype),
            Variable("shape", str(array.shape)),
            Variable("strides", str(array.strides), "bytes" if array.strides_in_bytes else "elements"),
            Variable("device", array.device),
        ]
    if not has_rows:
        return Shown(text, facts=facts, array=array)
    length = array.shape[0] if array.shape else 1
    memory = None if array.obstacle else array.data or None
    return Shown(text, _Rows(array), length if array.count else None, facts, memory=memory, array=array)


def show(context: Context, array: Array) -> Shown:
    """From memory alone. `completed` does what needs Python."""
    if array.obstacle and array.count:
        return _shown(array, _line(context, array, None, f"<{array.obstacle}>"), False, has_rows=False)
    try:
        end = _listed(
            context, array, array.read(context.memory, array.leading(LEADING)) if array.count else ()
        )
        is_due = array.has_statistics and context.budget.take(array.count)
        statistics = list(array.tally(context.memory))[-1] if is_due else None
    except Unreadable as error:
        return _shown(array, _line(context, array, None, f"<{str(error).removesuffix('.')}>"), False)
    return _shown(array, _line(context, array, statistics, end), array.has_statistics and not is_due)


def buffer(array: Array) -> Json:
    """An array in host memory, as `agent.foreign` takes it."""
    return {"data": array.data, "dtype": array.dtype, "shape": array.shape, "strides": array.byte_strides}


def of_memory(context: Context, array: Array) -> Shown:
    """For an array without a Python object. Python gets a view of it, if both of its ends can be read."""
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.byte_strides, strict=True)]
    ends = (array.data + sum(pick(it, 0) for it in reaches) for pick in (min, max))
    is_sound = not array.obstacle and (not array.count or all(context.memory.read_some(it, 1) for it in ends))
    return attrs.evolve(show(context, array), python={"array": buffer(array)} if is_sound else None)


def with_path(shown: Shown, path: str | None) -> Shown:
    """Gives the rows and the elements expressions, for a watch. `path` is one that takes Python's indices."""
    rows = shown.contents
    return attrs.evolve(shown, contents=_Rows(rows.array, path)) if isinstance(rows, _Rows) else shown


def elements_of(array: Array) -> Node:
    return _Rows(array)


async def completed(context: Context, shown: Shown) -> Shown:
    """Asks the framework for the statistics and the elements of an array that memory does not give."""
    array = shown.array
    if not (array and array.obstacle and array.python and array.count):
        return shown
    is_due = array.has_statistics and context.budget.take(array.count)
    try:
        elements = await array.elements(context.inspector, array.leading(LEADING), LINE_SECONDS)
        statistics = await array.statistics(context.inspector, LINE_SECONDS) if is_due else None
    except Ended:
        raise
    except UserError as error:
        reason = f"Python cannot run, since {error.reason}" if isinstance(error, Unsafe) else str(error)
        end = f"<{array.obstacle}; {reason.partition(chr(10))[0][:200]}>"
        return attrs.evolve(shown, text=_line(context, array, None, end))
    text = _line(context, array, statistics, _listed(context, array, elements))
    made = _shown(array, text, array.has_statistics and not is_due)
    extra = [each for each in shown.facts if each.name not in {fact.name for fact in made.facts}]
    return attrs.evolve(made, facts=[*made.facts, *extra], python=shown.python)


async def whole(context: Context, array: Array) -> str:
    """Every element, as nested lists."""
    if array.count > MOST_IN_LINE:
        raise UserError(
            f"{array.count} elements are too many to copy. Copy a slice, or save them from Python."
        )
    elements = await array.elements(context.inspector, [range(size) for size in array.shape], CONSOLE_SECONDS)
    texts = [array.text(each, context.hexadecimal) for each in elements]
    for size in reversed(array.shape) if texts else ():
        texts = ["[" + ", ".join(texts[at : at + size]) + "]" for at in range(0, len(texts), size)]
    return texts[0] if texts else "[]"


@attrs.frozen
class _Statistics(Node):
    array: Array

    async def named(self, context: Context) -> Sequence[Variable]:
        found = await self.array.statistics(context.inspector, CONSOLE_SECONDS)
        return [Variable(STATISTICS, found.text(self.array.element, context.hexadecimal))]


def _name(array: Array) -> str:
    return str(list(array.index))


def _element(context: Context, array: Array, element: Any) -> Variable:
    storage = None if array.obstacle else range(array.data, array.data + array.element.size)
    return Variable(_name(array), array.text(element, context.hexadecimal), array.dtype, storage=storage)


@attrs.frozen
class _Rows(Node):
    array: Array
    # An expression for the whole array.
    path: str | None = None

    async def named(self, context: Context) -> Sequence[Variable]:
        return ()

    async def indexed(self, context: Context, start: int, count: int) -> Sequence[Variable]:
        array = self.array
        page = range(array.shape[0] if array.shape else 1)[start : start + count] if array.count else range(0)
        parts = [array.row(at) if array.shape else array for at in page]
        if len(array.shape) > 1:
            rows = [with_path(await completed(context, show(context, it)), self.path) for it in parts]
            found = [variable(_name(it), "", row) for it, row in zip(parts, rows, strict=True)]
        else:
            elements = await array.elements(context.inspector, [page] * len(array.shape), LOOK_SECONDS)
            found = [_element(context, *pair) for pair in zip(parts, elements, strict=False)]
        has_path = self.path and array.shape
        return [attrs.evolve(it, expression=f"{self.path}{it.name}") for it in found] if has_path else found

    async def assign(self, context: Context, name: str, text: str) -> Variable:
        array, last = self.array, re.search(r"(\d{1,18})\]$", name)
        if len(array.shape) == 1 and last and int(last[1]) < array.shape[0]:
            array = array.row(int(last[1]))
        if array.shape or name != _name(array):
            raise UserError(f"{name} is not one element. Open it, or assign from Python.")
        if array.obstacle or array.is_read_only:
            raise UserError(f"{name} cannot be set here: {array.obstacle or 'the array is read-only'}.")
        try:
            text = text.strip()
            data = array.encoded(
                _SPECIAL[text.lower()] if text.lower() in _SPECIAL else ast.literal_eval(text)
            )
        except (
            SyntaxError,
            ValueError,
            TypeError,
            OverflowError,
            AttributeError,
            MemoryError,
            RecursionError,
        ):
            raise UserError(f"{text} is not a literal that fits {array.dtype}.") from None
        await context.inspector.write(array.data, data)
        return _element(context, array, array.read(context.memory, [])[0])
