"""Builds packages from their source distributions, and debugs their own tests.

For a sample of the lines that the tests execute, by the count of gcov and coverage.py, a breakpoint in the
source tree must stop. From the lines of the tests that led there, Step Into must land in the package.
An optimiser loses some lines. Their breakpoints must say so, and traps in the library must confirm it.
"""

import argparse
import contextlib
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.harness.client import Client, RequestFailed
from tests.harness.markers import Place, Source
from tests.harness.story import Debug
from tests.packages import building
from tests.packages.building import PACKAGES, Build

_SECONDS = 120
# A line of a test may first call helpers of the test's own.
_MOST_PRESSES = 30


def _stops(build: Build, backend: str, places: list[Place], states: dict) -> Iterator[tuple[Debug, list]]:
    """Runs the tests, and gives each stop with the places that it is for. Each breakpoint stops once.

    `states` receives the last word on each breakpoint.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Client.spawn(Path(folder))) as client,
    ):
        debug, left = Debug(client, {"python": building.tools(), "MIMode": backend}), list(places)
        keys = {"module": "pytest", "cwd": build.tests, "workspaceFolder": build.source, "subProcess": False}
        debug.launch(None, *build.pytest_arguments, path=[build.site], breakpoints=places, **keys)
        ids = {place: debug.breakpoints[place]["id"] for place in places}
        while client.wait(
            lambda: client.untaken("stopped") or client.events("terminated"), "a stop", _SECONDS
        ) and client.untaken("stopped"):
            hit = debug.wait_stop().hit
            done = [place for place in left if ids[place] in hit]
            left = [place for place in left if place not in done]
            for path in {place.path for place in done}:
                debug.set_breakpoints(Source(path), *(place for place in left if place.path == path))
            yield debug, done
            if client.events("terminated"):
                break
            debug.begin("continue")
        changes = {event["breakpoint"]["id"]: event["breakpoint"] for event in client.events("breakpoint")}
        states.update({place: changes.get(ids[place], debug.breakpoints[place]) for place in places})


def _check_breakpoints(
    build: Build, backend: str, sample: list[Place], executed: set[Place]
) -> tuple[list[str], list[Place], list[Place]]:
    """The failures, the lines that the compiler has lost, and the lines of the tests that led to stops."""
    states, stopped, calls, failures, removed = {}, set(), {}, [], []
    for debug, done in _stops(build, backend, sample, states):
        stopped.update(done)
        stack = [frame.place for frame in debug.frames() if frame.place]
        if done and not (stack and stack[0].path in {place.path for place in done}):
            failures.append(
                f"{done[0]} stops with {debug.stop.frame} on top, in {stack[:1] and stack[0].path}"
            )
        elif done and debug.stop.frame.name.startswith(("std::", "__gnu_cxx::")):
            failures.append(f"{done[0]} stops in a frame named {debug.stop.frame.name}")
        # The session must survive the editor's request, which an old lldb may refuse in optimised code.
        with contextlib.suppress(RequestFailed):
            debug.locals()
        call = next((place for place in stack if place.path.is_relative_to(build.tests)), None)
        if done and call and "import" not in _text(call):
            calls[call] = True
    for place in (place for place in sample if place not in stopped):
        state = states[place]
        moved = Place(place.path, state.get("line", place.line))
        has_moved = moved not in executed
        is_warned = "-O0" in state.get("message", "")
        if has_moved or (is_warned and not (state["verified"] and building.reaches(build, moved))):
            removed.append(place)
            continue
        reason = "is verified" if state["verified"] else f"says: {state.get('message')}"
        failures.append(f"{place} never stops, and {reason}\n        {_text(place)}")
    return failures, removed, list(calls)


def _text(place: Place) -> str:
    return place.path.read_text(errors="replace").split("\n")[place.line - 1].strip()


def _check_steps(build: Build, backend: str, calls: list[Place]) -> list[str]:
    failures, tried = [], set()
    for debug, done in _stops(build, backend, calls, {}):
        for call in done:
            tried.add(call)
            for _ in range(_MOST_PRESSES):
                place = debug.step_in().frame.place
                if not (place and place.path.is_relative_to(build.tests)):
                    break
            if not (place and place.path.is_relative_to(build.source)):
                failures.append(f"Step Into from {call} lands in {debug.stop.frame}\n        {_text(call)}")
    return failures + [f"{call} never stops" for call in calls if call not in tried]


def main() -> int:
    parser = argparse.ArgumentParser("scripts/check-packages", description=__doc__)
    add = parser.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help=f"only these of {', '.join(PACKAGES)}")
    add("--backend", choices=("gdb", "lldb"), action="append", help="only this native debugger")
    add("--lines", type=int, default=40, help="the size of each package's sample")
    add("--seed", type=int, default=0)
    add("-O", dest="level", choices="0123", default="0", help="the compiler's optimisation level")
    options = parser.parse_args()
    if options.lines < 1 or set(options.packages) - PACKAGES.keys():
        parser.error(f"--lines must be positive, and the packages are {', '.join(PACKAGES)}.")
    has_failed = False
    for name in options.packages or PACKAGES:
        build = building.build(name, f"-g -O{options.level}")
        lines = building.executed_lines(name, build)
        sample = random.Random(options.seed).sample(lines, min(options.lines, len(lines)))
        for backend in options.backend or ("gdb", "lldb"):
            missed, removed, calls = _check_breakpoints(build, backend, sample, set(lines))
            astray = _check_steps(build, backend, calls) if calls else ["No test calls the sampled lines."]
            print(
                f"{name} on {backend}: {len(missed)} failures at {len(sample)} of {len(lines)} lines "
                f"({len(removed)} lost by the compiler), {len(astray)} at {len(calls)} calls",
                *(f"    {failure}" for failure in missed + astray),
                sep="\n",
                flush=True,
            )
            has_failed |= bool(missed or astray)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
