"""What a row is, and what it has to work with."""

import time
from argparse import Namespace
from collections.abc import Callable

from attrs import frozen

from benchmarks import tools
from benchmarks.outcomes import Reading, Readings
from benchmarks.processes import Trial
from benchmarks.sessions import Place, Program, Session
from benchmarks.tools import Tool


class Clock:
    def __init__(self) -> None:
        self._start = time.perf_counter()

    def read(self) -> Reading:
        return Reading(time.perf_counter() - self._start)


@frozen
class Turn:
    tool: Tool
    options: Namespace
    trial: Trial
    size: int

    def session(self, program: Program) -> Session:
        self.trial.environment.update(program.environment)
        return tools.prepare(self.tool, self.options, program.python, self.trial)

    def stopped_at(self, program: Program, first: Place, *later: Place) -> Session:
        session = self.session(program)
        session.launch(program, [first, *later])
        session.stop_at(first)
        return session

    def run_undebugged(self, program: Program) -> None:
        self.trial.environment.update(program.environment)
        self.trial.run([program.python, *program.words])


@frozen
class Row:
    name: str
    title: str
    # Gives one reading for each line of the table, by the words that the line adds to the title.
    measure: Callable[[Turn], Readings]
    tools: tuple[Tool, ...] = tools.MIXED
    # Every trial starts with an empty XDG_CACHE_HOME.
    cold: bool = False
    # The usual size of the input, for a row that also runs at ten times that.
    size: int = 0
