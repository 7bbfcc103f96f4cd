"""A seeded random walk, checked stop by stop against the recorded order of execution."""

import random

import attrs
import pytest

from tests.harness import toolchain
from tests.harness.markers import Place, Source
from tests.harness.story import Breakpoint

NATIVE = Source("walk/walk.cpp")
PROGRAM = Source("walk/walk.py")

ACTIONS = {"stepIn": 10, "next": 5, "stepOut": 3, "continue": 1}
CONDITION = "node % 7 == 5"
BREAKPOINTS = [NATIVE.at("return"), PROGRAM.at("return")]


@attrs.frozen
class Position:
    """A line in the call that visits one node of the tree. Node 0 is `main`."""

    place: Place
    node: int

    def is_within(self, node: int) -> bool:
        """Whether this is in the call for `node` or in a call that it made."""
        return self.node >> max(self.node.bit_length() - node.bit_length(), 0) == node

    @property
    def breaks(self) -> bool:
        return self.place in BREAKPOINTS and self.node % 7 == 5


def record(library) -> list[Position]:
    files = {source.path.name: source.path for source in (NATIVE, PROGRAM)}
    rows = [line.split() for line in toolchain.undebugged(PROGRAM, library, "--record").splitlines()]
    return [Position(Place(files[row[0]], int(row[1])), int(row[2])) for row in rows if row[0] in files]


def allowed_stops(trace: list[Position], begun: int, here: Position, action: str) -> dict[Position, int]:
    """Where `action` may stop when `begun` lines of the trace have begun, each with the new count."""

    def ends_action(position: Position) -> bool:
        left = not position.is_within(here.node)
        arrived = {"stepIn": True, "next": left or position.node == here.node, "stepOut": left}
        return position.breaks or arrived.get(action, False)

    index = next(index for index in range(begun, len(trace)) if ends_action(trace[index]))
    allowed = {trace[index]: index + 1}
    if action != "continue" and not trace[index].is_within(here.node):
        # The call returns first: a stop may come on the rest of the calling line, or on a closing brace.
        calling_line = next(one for one in reversed(trace[:begun]) if one.node == here.node // 2)
        allowed[calling_line] = index
        if action != "stepOut" and here.place == NATIVE.at("return"):
            allowed[Position(NATIVE.at("end"), here.node)] = index
    return allowed


@pytest.mark.timeout(400)
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in (2, 3))])
def test_500_steps_follow_the_real_order_of_execution(debug, seed):
    library = str(toolchain.library("walk", NATIVE) / "libwalk.so")
    trace, choices = record(library), random.Random(seed)
    debug.run_to(PROGRAM.at("start"), PROGRAM, library)
    for source in (NATIVE, PROGRAM):
        debug.set_breakpoints(source, Breakpoint(source.at("return"), CONDITION))
    here, begun, history = trace[0], 1, []

    while len(history) < 500:
        [action] = choices.choices(list(ACTIONS), list(ACTIONS.values()))
        if action == "stepOut" and here.node == 0:
            continue
        allowed = allowed_stops(trace, begun, here, action)
        history.append(f"{action} from {here.place} of node {here.node}")
        debug.begin(action)
        stop = debug.wait_stop()
        here = Position(stop.frame.place, int(debug.evaluate("node", stop.frame)))
        assert here in allowed, f"step {len(history)}, after {history[-5:]}"
        begun = allowed[here]
        if len(history) % 10 == 0:
            assert len(debug.places()) == here.node.bit_length() + 2, debug.stack()

    debug.set_breakpoints(NATIVE)
    debug.set_breakpoints(PROGRAM)
    assert debug.finish() == 0
    assert debug.output() == toolchain.undebugged(PROGRAM, library)
