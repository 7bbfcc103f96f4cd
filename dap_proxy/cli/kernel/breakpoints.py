"""The front end's line breakpoints. One in a cell lies at another line or in another file to the debugger."""

import itertools
from collections.abc import Callable

import anyio
from attrs import define, field

from dap_proxy.cli.kernel.cells import Cell
from dap_proxy.cli.kernel.view import View
from dap_proxy.protocol.wire import Json
from dap_proxy.symbols.sources import Location

# The session's own ids, which other kinds of breakpoint keep, stay below this.
_FIRST_ID = 1 << 30
# A Python breakpoint is set once the kernel gives up the GIL.
_PLACING_SECONDS = 10
_NOT_COMPILED = (
    "A line in a string or under a cell magic stops only once %%cython or load_inline has compiled it."
)
_LAUNCH_ADVICE = 'Set "justMyCode": false, or change "rules".'
_ADVICE = "To stop in it, register the kernel with `dap-proxy kernel install --step-into PACKAGE`."


@define(eq=False)
class _Wanted:
    id: int
    path: str
    # As the front end has sent it.
    asked: Json
    # The session's breakpoints that stand for it, by the file that each is in.
    placed: dict[str, Json] = field(factory=dict)


class Breakpoints:
    def __init__(self, view: View, on_change: Callable[[Json], None]) -> None:
        self._view, self._cells = view, view.cells
        self._on_change = on_change
        # VS Code counts a cell's lines as IPython does, from the first that is not empty.
        self.counts_as_ipython = False
        self._ids = itertools.count(_FIRST_ID)
        self._wanted: dict[str, list[_Wanted]] = {}
        self._sent: dict[str, list[tuple[_Wanted, int]]] = {}
        self._lock = anyio.Lock()

    def _offset(self, cell: Cell) -> int:
        return cell.skipped if self.counts_as_ipython else 0

    def shown(self, place: Location) -> Location:
        """A place of the debugger's, as the front end knows it."""
        found = self._cells.cell_line(place)
        return Location(found[0].path, found[1] - self._offset(found[0])) if found else place

    def _all(self) -> list[_Wanted]:
        return [each for group in self._wanted.values() for each in group]

    def _places(self, wanted: _Wanted) -> list[Location]:
        line, cell = wanted.asked["line"], self._cells.at(wanted.path)
        return self._cells.places(cell, line + self._offset(cell)) if cell else [Location(wanted.path, line)]

    @property
    def has_passages(self) -> bool:
        """Whether one is in native code inside a cell, and so depends on what has been compiled."""
        cells = ((self._cells.at(each.path), each.asked["line"]) for each in self._all())
        return any(cell and cell.is_passage(line + self._offset(cell)) for cell, line in cells)

    def _describe(self, wanted: _Wanted) -> Json:
        result = {"id": wanted.id, "source": {"path": wanted.path}, "line": wanted.asked["line"]}
        if not wanted.placed:
            return {**result, "verified": False, "message": _NOT_COMPILED}
        path, best = max(wanted.placed.items(), key=lambda pair: pair[1]["verified"])
        if "line" in best and (place := self.shown(Location(path, best["line"]))).path == wanted.path:
            result["line"] = place.line
        elif "line" in best and path == wanted.path:
            result["line"] = best["line"]
        if "message" in best:
            result["message"] = best["message"].replace(_LAUNCH_ADVICE, _ADVICE)
        return {**result, "verified": best["verified"]}

    def listed(self) -> list[Json]:
        """For a front end that has lost its state."""
        return [
            {
                "source": path,
                "breakpoints": [{**it.asked, "line": self._describe(it)["line"]} for it in group],
            }
            for path, group in self._wanted.items()
            if group
        ]

    async def replace(self, path: str, asked: list[Json]) -> list[Json]:
        if asked and (cell := self._cells.at(path)):
            self._cells.write(cell)
        before = self._wanted.get(path, [])
        group = self._wanted[path] = [_Wanted(next(self._ids), path, each) for each in asked]
        try:
            await self.update(quiet=group)
        except Exception:
            self._wanted[path] = before
            raise
        return [self._describe(each) for each in group]

    async def clear(self) -> None:
        self._wanted.clear()
        await self.update()

    async def before_cell(self) -> None:
        """The cell may replace an earlier form of itself, and must not overtake a new breakpoint."""
        if self.has_passages:
            await self.update()
        runner = self._view.client.server.runner
        with anyio.move_on_after(_PLACING_SECONDS):
            await runner.target.changed.until(lambda: runner.stop or not runner.agent.is_behind)

    async def update(self, *loading: str, quiet: list[_Wanted] | None = None) -> None:
        """Tells the session what has changed. `loading` is a library that the kernel is about to load."""
        async with self._lock:
            if self.has_passages:
                await self._view.find_copies(*loading)
            before = {each: self._describe(each) for each in self._all() if each not in (quiet or ())}
            files: dict[str, list[tuple[_Wanted, int]]] = {path: [] for path in self._sent}
            for wanted in self._all():
                for place in self._places(wanted):
                    files.setdefault(place.path, []).append((wanted, place.line))
            for path, group in files.items():
                if group != self._sent.get(path, []):
                    await self._send(path, group)
            for wanted, description in before.items():
                if self._describe(wanted) != description:
                    self._announce(wanted)

    async def _send(self, path: str, group: list[tuple[_Wanted, int]]) -> None:
        asked = [{**wanted.asked, "line": line} for wanted, line in group]
        body = await self._view.client.request("setBreakpoints", source={"path": path}, breakpoints=asked)
        for wanted, _ in self._sent.get(path, ()):
            wanted.placed.pop(path, None)
        self._sent[path] = group
        for (wanted, _), placed in zip(group, body["breakpoints"], strict=True):
            wanted.placed[path] = placed

    def _announce(self, wanted: _Wanted) -> None:
        """In an event, VS Code would take a cell's file for another place, and move the breakpoint there."""
        left_out = ("source", "line") if self._cells.at(wanted.path) else ()
        self._on_change({key: value for key, value in self._describe(wanted).items() if key not in left_out})

    def _find(self, number: int) -> tuple[_Wanted, str] | None:
        return next(
            ((each, path) for each in self._all() for path, it in each.placed.items() if it["id"] == number),
            None,
        )

    def front_id(self, number: int) -> int:
        return found[0].id if (found := self._find(number)) else number

    def take_change(self, breakpoint: Json) -> None:
        if found := self._find(breakpoint["id"]):
            found[0].placed[found[1]] = breakpoint
            self._announce(found[0])
        else:
            self._on_change(breakpoint)
