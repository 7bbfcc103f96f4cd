"""Where Step Into may land in a stretch of code, from its line table."""

import bisect
import itertools
import os
import re
from collections.abc import Callable, Sequence

from dap_proxy.binary.lines import Row
from dap_proxy.native.records import Place

_LOCAL_FUNCTION = re.compile(r"operator ?\(\)|lambda|closure")


def without_unbegun_calls(chain: list[Place], first: Row | None) -> list[Place]:
    """A caller's statement may have no instruction of its own, and start on one of an inlined callee's.

    A debugger then names the callee, with the caller's line. `first` is the machine function's first row.
    """
    top = chain[0]
    for index, caller in enumerate(chain[1:], 1):
        if _LOCAL_FUNCTION.search(chain[index - 1].function) or caller.function == top.function:
            break
        name = os.path.basename(caller.file)
        is_outermost = first and index == len(chain) - 1 and os.path.basename(first.file) == name
        lowest = first.line if first and is_outermost else caller.line
        if top.file == caller.file and lowest <= top.line <= caller.line:
            return [Place(caller.function, top.file, top.line), *chain[index + 1 :]]
    return chain


def _body(rows: Sequence[Row]) -> Sequence[Row]:
    """A function's rows without the prologue, during which its arguments are not yet readable."""
    first = rows[0]
    start = next((row for row in rows if row.ends_prologue), None)
    # For Numba on arm64, LLVM puts the mark before the arguments are stored, on no column of the first line.
    is_early = start and start is not first and start.line == first.line and not start.column
    if start is None or is_early:
        # gcc marks nothing. It gives the prologue, stack protector included, the line of the opening brace.
        later = [row for row in rows if row[1:3] != first[1:3]]
        only_closing_brace = len({row[1:3] for row in later}) < 2
        start = rows[min(1, len(rows) - 1)] if only_closing_brace else later[0]
    return [row for row in rows if row.address >= start.address]


def landing_places(
    rows: Sequence[Row], function_starts: Sequence[int], is_user: Callable[[str, int], object]
) -> list[int]:
    """Every user statement, since an optimiser may leave a function only inlined in the middle of glue."""
    found: set[int] = set()
    cuts = [0, *(bisect.bisect(rows, (start,)) for start in function_starts), len(rows)]
    for index, (low, high) in enumerate(itertools.pairwise(cuts)):
        own = rows[low:high]
        if not any(is_user(row.file, row.line) for row in own):
            continue
        if is_user(own[0].file, own[0].line):
            own = [row for row in own if row.is_statement]
        # Otherwise the code is inlined in glue, where its statements may be marked outside its instructions.
        found.update(
            row.address for row in (_body(own) if index and own else own) if is_user(row.file, row.line)
        )
    return sorted(found)
