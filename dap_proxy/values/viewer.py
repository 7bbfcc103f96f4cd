"""A page of an array for a viewer: a window on two of its axes, with the others fixed."""

import math
from collections.abc import Sequence
from typing import Any

from dap_proxy.errors import UserError
from dap_proxy.protocol.wire import Json
from dap_proxy.values.tree import LOOK_SECONDS, Context, Variable

VERSION = 1
MOST_ELEMENTS = 1 << 18


def _number(element: Any) -> float | str | None:
    """JSON has no NaN and no infinity, so those are texts. An element that is no number is null."""
    if isinstance(element, str | bytes):
        return None
    if isinstance(element, complex):
        element = math.hypot(element.real, element.imag) if element == element else math.nan
    return float(element) if math.isfinite(element) else repr(element)


async def page(context: Context, variable: Variable, window: Sequence[range] | None, has_texts: bool) -> Json:
    """Without a window, only the description. A window is cut to the array. Its last axis runs fastest."""
    array = variable.array
    if array is None:
        raise UserError(f"{variable.name} is not an array or a tensor. For a pointer, write pointer,COUNT.")
    reply: Json = {"version": VERSION, "line": variable.text, "dtype": array.dtype, "shape": array.shape}
    if window is None:
        return reply
    if len(window) != len(array.shape):
        raise UserError(f'"window" must have one range for each of the {len(array.shape)} axes.')
    window = [
        range(it.start, min(it.stop, size), it.step) for it, size in zip(window, array.shape, strict=True)
    ]
    if math.prod(map(len, window)) > MOST_ELEMENTS:
        raise UserError(f'"window" may hold {MOST_ELEMENTS} elements. Narrow it, or give it steps.')
    elements = await array.elements(context.inspector, window, LOOK_SECONDS)
    reply |= {"counts": [*map(len, window)], "numbers": [*map(_number, elements)]}
    return reply | ({"texts": [array.text(it, context.hexadecimal) for it in elements]} if has_texts else {})
