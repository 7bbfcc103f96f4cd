"""The breakpoints that the editor has asked for, and what has become of each."""

import enum
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from attrs import define, evolve, field, frozen

from dap_proxy.agent import rules
from dap_proxy.symbols.languages import is_python_file

NAN_FILTER = "nan"
PYTHON_FILTERS = {"raised", "uncaught", "userUnhandled"}


class BreakpointKind(enum.Enum):
    LINE = "breakpoint"
    FUNCTION = "function breakpoint"
    INSTRUCTION = "instruction breakpoint"
    DATA = "data breakpoint"


@frozen
class BreakpointSpec:
    kind: BreakpointKind
    # A path, a function's name, or for data the kind of access.
    name: str = ""
    # A line, or an address.
    number: int = 0
    size: int = 0
    condition: str = ""
    hit_condition: str = ""
    log_message: str = ""

    @functools.cached_property
    def is_native(self) -> bool:
        return self.kind is not BreakpointKind.LINE or not is_python_file(self.name)

    @property
    def is_python(self) -> bool:
        if self.kind is BreakpointKind.FUNCTION:
            return all(part.isidentifier() for part in self.name.split("."))
        return not self.is_native


@frozen
class Status:
    verified: bool
    message: str = ""
    path: str | None = None
    line: int | None = None

    @classmethod
    def pending(cls) -> "Status":
        return cls(False, "It is set as soon as the program can take it.")


@define(eq=False)
class Breakpoint:
    id: int
    spec: BreakpointSpec
    status: Status
    # None if the hit condition makes no sense, and the breakpoint is therefore not set.
    counts: Callable[[int], bool] | None
    hits: int = field(default=0, init=False)
    has_bound: bool = field(default=False, init=False)
    has_stopped_python: bool = field(default=False, init=False)


class BreakpointTable:
    def __init__(self, on_change: Callable[[Breakpoint], None]) -> None:
        self._on_change = on_change
        self._ids = itertools.count(1)
        self._groups: dict[tuple[BreakpointKind, str], list[Breakpoint]] = {}
        self.revision = 0
        # Exception filters, each with its condition.
        self.filters: dict[str, str] = {}

    def __iter__(self) -> Iterator[Breakpoint]:
        return iter([each for group in self._groups.values() for each in group if each.counts])

    def replace(self, kind: BreakpointKind, path: str, specs: Sequence[BreakpointSpec]) -> list[Breakpoint]:
        """A breakpoint that is asked for again keeps its id and its count."""
        old = {each.spec: each for each in self._groups.get((kind, path), [])}
        group = self._groups[kind, path] = [old.pop(it) if it in old else self._new(it) for it in specs]
        self.revision += 1
        return group

    @property
    def version(self) -> object:
        return self.revision, dict(self.filters)

    def _for_child(self) -> dict[int, BreakpointSpec]:
        """An address is meant for one process."""
        kinds = (BreakpointKind.LINE, BreakpointKind.FUNCTION)
        return {each.id: each.spec for each in self if each.spec.kind in kinds}

    def differs_from(self, parents: "BreakpointTable") -> bool:
        return (self._for_child(), self.filters) != (parents._for_child(), parents.filters)

    def mirror(self, parents: "BreakpointTable") -> None:
        """Makes this the table of a child that has no session, and so hears nothing from the editor."""
        own = {each.id: each for each in self}
        copies = [
            own.get(number) or evolve(self._new(spec), id=number)
            for number, spec in parents._for_child().items()
        ]
        self._groups, self.filters = {(BreakpointKind.LINE, ""): copies}, dict(parents.filters)
        self.revision += 1

    def _new(self, spec: BreakpointSpec) -> Breakpoint:
        try:
            counts = rules.hit_test(spec.hit_condition)
        except ValueError as error:
            return Breakpoint(next(self._ids), spec, Status(False, str(error)), None)
        return Breakpoint(next(self._ids), spec, Status.pending(), counts)

    def update(self, breakpoint: Breakpoint, status: Status) -> None:
        if status != breakpoint.status:
            breakpoint.status = status
            self._on_change(breakpoint)
