"""Which of the calls inlined at an address a step ends in, if any."""

from collections.abc import Sequence

from dap_proxy.symbols.frames import NativeFrame
from dap_proxy.target.events import StepKind


def shared_calls(one: Sequence[NativeFrame], other: Sequence[NativeFrame]) -> int:
    """How many calls two chains of one machine frame, innermost first, have in common."""
    count = 0
    for mine, theirs in zip(reversed(one), reversed(other), strict=False):
        if count and mine.name != theirs.name:
            break
        count += 1
        if mine.location != theirs.location:
            break
    return count


def landing(
    kind: StepKind,
    start: Sequence[NativeFrame],
    chain: Sequence[NativeFrame],
    candidates: Sequence[NativeFrame],
) -> NativeFrame | None:
    """For a step that is still in its machine frame. `candidates` are those of `chain` worth a stop."""
    shared, here = shared_calls(chain, start), start[0]
    deepest = len(chain) if kind is StepKind.IN else min(shared - 1, here.depth)
    frame = next((frame for frame in candidates if frame.depth <= deepest), None)
    is_still_inside = frame is not None and frame.depth <= here.depth < shared
    if frame and is_still_inside and (kind is StepKind.OUT or frame.location == here.location):
        return None
    return frame
