"""Which addresses in one function get a breakpoint, so that each run of a line or inlined call stops once.

An optimiser copies a line into several paths, and peels and unrolls loops. But the later statements of a
line, as in a `for` or a macro, have addresses of their own too. The function's jumps tell the two apart.
"""

import collections
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from dap_proxy.arch import flow
from dap_proxy.binary.inlined import InlinedCall
from dap_proxy.binary.lines import Row
from dap_proxy.process.libraries import Library

_Graph = Mapping[int, Sequence[int]]


def _graph(library: Library, parts: Sequence[range]) -> _Graph:
    """A jump through a table may lead to any instruction that nothing else leads to, but for padding."""
    code = [
        each
        for part in parts
        for each in flow.instructions(
            library.elf.read_loaded(part.start - library.bias, len(part)), part.start
        )
    ]
    entered = {parts[0].start}
    entered.update(goal for it in code if not it.is_nop for goal in it.successors or ())
    for each in code:
        if each.is_nop and each.address in entered:
            entered.update(each.successors or ())
    cases = [it.address for it in code if not it.is_nop and it.address not in entered]
    return {it.address: cases if it.successors is None else it.successors for it in code}


def _reached(graph: _Graph, starts: Iterable[int], ends: Collection[int]) -> set[int]:
    """The instructions on the paths from `starts`, up to and including the first of `ends` on each."""
    seen, waiting = set(starts), list(starts)
    while waiting:
        if (address := waiting.pop()) not in ends:
            new = [goal for goal in graph.get(address, ()) if goal not in seen]
            seen.update(new)
            waiting += new
    return seen


def is_unwinders(library: Library, parts: Sequence[range], address: int) -> bool:
    """Whether only an exception leads to the address."""
    return address not in _reached(_graph(library, parts), [parts[0].start], ())


def _statements_at(rows: Sequence[Row], own: Row) -> dict[int, list[int | None]]:
    """The columns of an address's statements, None for another line's. Other files' are inlined calls."""
    found: dict[int, list[int | None]] = {}
    for row in rows:
        if row.is_statement and row.file in (own.file, rows[0].file):
            found.setdefault(row.address, []).append(row.column if row[1:3] == own[1:3] else None)
    return found


def _into_loop(graph: _Graph, rows: Sequence[Row], site: int, sites: set[int], elsewhere: set[int]) -> int:
    """Where a line's first instruction is just before a loop, clang marks no statement for it in the loop."""
    own = next((row for row in reversed(rows) if row.address == site), None)
    rest = next((row for row in rows if row.address > site), None)
    if not (own and rest) or rest.is_statement or rest[1:3] != own[1:3]:
        return site
    between, following = range(site + 1, rest.address + 1), graph.get(rest.address, ())
    if any(goal not in between for at in range(site, rest.address) for goal in graph.get(at, ())):
        return site
    # A loop within one line is a single run of that line.
    if rest.address in _reached(graph, following, sites | elsewhere):
        return site
    return min(_reached(graph, following, sites).intersection(between), default=site)


def beginnings(
    library: Library, parts: Sequence[range], statements: Sequence[Row], calls: Mapping[int, object]
) -> set[int]:
    """The addresses of those `statements` of one line with which a run of that line may begin.

    `parts` are the function's hot and cold code. `calls` tells the inlined calls apart, where that is known.
    """
    sites, rows = {row.address for row in statements}, [row for part in parts for row in library.rows(part)]
    # clang marks a statement wherever the line changes, so a line's scattered instructions look like copies.
    is_clangs = any(row.ends_prologue for row in rows)
    if len(sites) == 1 and not is_clangs:
        return sites
    graph = _graph(library, parts)
    # Only the unwinder leads into a catch block.
    found = _reached(graph, [parts[0].start], sites) & sites or {statements[0].address}
    columns = {next(row.column for row in statements if row.address == site) for site in found}
    copies = {row.address for row in statements if row.column in columns} - found
    at = _statements_at(rows, statements[0])
    elsewhere = at.keys() - sites
    for site in sorted(sites) if copies else ():
        following = graph.get(site, ())
        near = _reached(graph, following, sites | elsewhere)
        beyond = _reached(graph, following if at[site][-1] is None else near & elsewhere, sites)
        for copy in (near | beyond) & copies:
            is_other_call = site in calls and calls.get(copy, calls[site]) != calls[site]
            in_order = itertools.pairwise([None] * (copy in beyond) + at[copy])
            is_new_run = any(before is None and column in columns for before, column in in_order)
            if is_clangs and is_new_run:
                is_new_run = copy in _reached(graph, graph.get(copy, ()), found | {copy})
            if is_other_call or is_new_run:
                found.add(copy)
    return {_into_loop(graph, rows, site, sites, elsewhere) for site in found} if is_clangs else found


def _first_inside(graph: _Graph, arrivals: Mapping[int, int], entry: int, code: Collection[int]) -> int:
    """A call's first own instruction, if every path from its entry leads there and no other path does."""
    at = entry
    while at not in code:
        at, *others = graph.get(at) or [entry]
        if others or at == entry or arrivals[at] > 1:
            return entry
    return at


def call_beginnings(library: Library, parts: Sequence[range], calls: Sequence[InlinedCall]) -> set[int]:
    """The addresses with which these inlined calls in one function may begin."""
    graph = _graph(library, parts)
    arrivals = collections.Counter(goal for goals in graph.values() for goal in goals)
    code = {at for call in calls for span in call.code for at in library.moved(span)}
    entries = {(call.entry + library.bias, call.line) for call in calls}
    statements = [row for part in parts for row in library.rows(part) if row.is_statement]
    marks = {(row.file, row.line, row.column) for row in statements if (row.address, row.line) in entries}
    marked = {row.address for row in statements if (row.file, row.line, row.column) in marks}
    # A template's other instances have the same mark, and so has each statement of a macro's function.
    copies = _reached(graph, [parts[0].start], marked) & marked & code
    return {_first_inside(graph, arrivals, entry, code) for entry, _ in entries} | copies
