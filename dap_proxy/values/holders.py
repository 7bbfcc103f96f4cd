"""The line of a list, a tuple or a dict that holds arrays or tensors, which read there as they do alone."""

import re

import attrs

from dap_proxy.values import cpp_view
from dap_proxy.values.statistics import MOST_IN_LINE, MOST_IN_REQUEST, Budget
from dap_proxy.values.tree import Context

TYPES = ("list", "tuple", "dict")
# How the text from memory shows an object that may print otherwise: by its address, or as a subclass.
_INEXACT = re.compile(r" object at 0x|\b(?!(?:set|frozenset|bytearray)\()\w+\(")
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_ARRAY = re.compile(rf"({_QUOTED.pattern})|<(?:numpy\.ndarray|Tensor|Parameter) object at (0x\w+)>")
_LONGEST_LINE = 500


def is_exact(text: str) -> bool:
    """Whether a text from memory is what `repr` would give."""
    return not _INEXACT.search(_QUOTED.sub("", text))


def line(context: Context, text: str, must_be_exact: bool) -> str | None:
    """From the holder's text from memory. None if it has no array, or Python should give the text."""
    arrays = [found for found in _ARRAY.finditer(text) if found[2]]
    if not arrays or context.is_whole or (must_be_exact and not is_exact(_ARRAY.sub("", text))):
        return None
    # Half of a request's elements are kept for the arrays that have lines of their own.
    granted = max(0, min(MOST_IN_LINE, context.budget.left - MOST_IN_REQUEST // 2))
    inner, made, end = attrs.evolve(context, budget=Budget(granted)), "", 0
    for found in arrays:
        if len(made) > _LONGEST_LINE:
            break
        shown = cpp_view.plain_array(inner, int(found[2], 16))
        # Only the framework can give the elements of a tensor on a GPU.
        if must_be_exact and not (shown and shown.array and not shown.array.obstacle):
            return None
        made, end = made + text[end : found.start()] + (shown.text if shown else found[0]), found.end()
    context.budget.left -= granted - inner.budget.left
    made += text[end:]
    return made if len(made) <= _LONGEST_LINE else made[:_LONGEST_LINE] + "..."
