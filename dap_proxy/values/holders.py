"""The line of a Python value that holds arrays or tensors, which read there as they do alone.

It is made from pieces, as `agent.holders` gives them: texts, and between them the addresses of the arrays.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence

import attrs

from dap_proxy.values import cpp_view
from dap_proxy.values.statistics import MOST_IN_LINE, MOST_IN_REQUEST, Budget
from dap_proxy.values.tree import Context
from dap_proxy.values.view import LONGEST_LINE, Shown, cut

Pieces = Sequence[str | int]
# How the text from memory shows an object that may print otherwise: by its address, or as a subclass.
_INEXACT = re.compile(r" object at 0x|\b(?!(?:set|frozenset|bytearray)\()\w+\(")
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_ARRAY = re.compile(rf"({_QUOTED.pattern})|<(?:numpy\.ndarray|Tensor|Parameter) object at (0x\w+)>")


def is_exact(text: str) -> bool:
    """Whether a text from memory is what `repr` would give."""
    return not _INEXACT.search(_QUOTED.sub("", text))


def pieces_of(text: str) -> Pieces:
    """Of a text from memory."""
    pieces: list[str | int] = []
    end = 0
    for found in _ARRAY.finditer(text):
        if found[2]:
            pieces += [text[end : found.start()], int(found[2], 16)]
            end = found.end()
    return [*pieces, text[end:]]


@contextlib.contextmanager
def sharing(context: Context) -> Iterator[Context]:
    """Half of a request's elements are kept for the arrays that have lines of their own."""
    granted = max(0, min(MOST_IN_LINE, context.budget.left - MOST_IN_REQUEST // 2))
    inner = attrs.evolve(context, budget=Budget(granted))
    yield inner
    context.budget.left -= granted - inner.budget.left


def parts(context: Context, pieces: Pieces) -> list[Shown]:
    """From memory, and only as many as a line has room for."""
    found, size = list[Shown](), 0
    for piece in pieces:
        if size > LONGEST_LINE and not context.is_whole:
            break
        if isinstance(piece, str):
            found.append(Shown(piece))
        else:
            array = cpp_view.plain_array(context, piece) or Shown(context.objects.describe(piece).text)
            # PyTorch can print a nested tensor, or one inside `torch.func.grad`.
            found.append(
                attrs.evolve(array, python={"address": piece}, before_repr=None if array.array else "")
            )
        size += len(found[-1].text)
    return found


def line(context: Context, shown: Sequence[Shown]) -> str:
    text = "".join(each.text for each in shown)
    return text if context.is_whole else cut(text)


def lacks_elements(shown: Shown) -> bool:
    """Whether only the framework can give them, as for a tensor on a GPU."""
    return shown.before_repr is not None or bool(shown.array and shown.array.obstacle)


def from_memory(context: Context, pieces: Pieces) -> str | None:
    shown = parts(context, pieces)
    return None if any(map(lacks_elements, shown)) else line(context, shown)
