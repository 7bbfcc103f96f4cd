"""The waits of an ordinary session."""

import statistics
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from attrs import evolve

from benchmarks import processes, workloads
from benchmarks.outcomes import Cannot, Failed, Reading, Readings
from benchmarks.sessions import Place, Program
from benchmarks.tools import DEBUGPY, MIXED, ROUTINE, UNDEBUGGED
from benchmarks.turn import Clock, Row, Turn
from benchmarks.workloads import TORCH_RAND, at

STEPS = 20
LATER_STEPS_INTO = 5


def first_stop(turn: Turn, program: Program, breakpoints: Sequence[Place], memory: bool = False) -> Readings:
    """From the adapter's start to a stop at the last of the breakpoints."""
    if turn.tool == UNDEBUGGED:
        clock = Clock()
        turn.run_undebugged(program)
        return {"": clock.read()}
    session = turn.session(program)
    clock = Clock()
    session.launch(program, breakpoints)
    session.stop_at(breakpoints[-1])
    readings = {"": clock.read()}
    if memory:
        everything = set(processes.descendants())
        debuggers = everything - {session.program_pid()}
        readings["memory of the debuggers"] = Reading(processes.resident_megabytes(debuggers), "MB")
        readings["memory with the program"] = Reading(processes.resident_megabytes(everything), "MB")
    return readings


def start_small(turn: Turn) -> Readings:
    return first_stop(turn, workloads.small(turn.options, "calls.py", 1), [at("small.cpp", "add")])


def start_torch(turn: Turn) -> Readings:
    return first_stop(turn, workloads.torch(turn.options, "torch_rand.py"), [TORCH_RAND], memory=True)


def start_tvm(turn: Turn) -> Readings:
    return first_stop(turn, workloads.tvm(turn.options, 1), [Place(function=turn.options.tvm_function)])


def step(file: str, turn: Turn) -> Readings:
    """The median of steps over straight-line code."""
    first = at(file, "steps")
    session = turn.stopped_at(workloads.small(turn.options, "steps.py"), first)
    assert first.line
    seconds = []
    for offset in range(1, STEPS + 1):
        clock = Clock()
        session.resume("next")
        session.stop_at(evolve(first, line=first.line + offset))
        seconds.append(clock.read().value)
    return {"": Reading(statistics.median(seconds))}


def step_into(turn: Turn, program: Program, call: Place, landing: Place, reading: float = 0) -> Readings:
    """A step that ends elsewhere keeps its time, marked with where it ended."""
    if turn.tool == ROUTINE:
        raise Cannot("debugpy cannot step into C++")
    session = turn.stopped_at(program, call)
    time.sleep(reading)
    readings: list[Reading] = []
    for _ in range(1 + LATER_STEPS_INTO):
        if readings:
            session.resume()
            session.stop_at(call)
        clock = Clock()
        session.resume("stepIn")
        frame = session.next_stop(native=True).frames[0]
        flaw = "" if landing.holds(frame) else f"lands in {frame}, not in {landing}"
        readings.append(evolve(clock.read(), flaw=flaw))
    first, *later = readings
    median = statistics.median(one.value for one in later)
    return {"first": first, "later": Reading(median, flaw=max(one.flaw for one in later))}


def step_into_small(turn: Turn, reading: float = 0) -> Readings:
    program = workloads.small(turn.options, "calls.py", 1 + LATER_STEPS_INTO)
    return step_into(turn, program, at("calls.py", "call"), Place(Path("small.cpp"), function="add"), reading)


def step_into_tvm(turn: Turn) -> Readings:
    program = workloads.tvm(turn.options, 1 + LATER_STEPS_INTO)
    landing = Place(Path("codegen_c_host.cc"), function="BuildCHost")
    return step_into(turn, program, at("tvm_codegen.py", "call"), landing)


def running(work: str, turn: Turn) -> Readings:
    """The program times its own work, then reaches both breakpoints to show that they were set."""
    if work == "torch":
        program, native = workloads.torch(turn.options, "running.py", work, 0), TORCH_RAND
    else:
        libraries = [workloads.many_libraries(turn.size + 20)] if work == "loads" else []
        program = workloads.small(turn.options, "running.py", work, turn.size, *libraries)
        native = at("small.cpp", "add")
    readings = {}
    if turn.tool == UNDEBUGGED:
        turn.run_undebugged(program)
    else:
        places = [at("running.py", "after"), native]
        session = turn.session(program)
        session.launch(program, places)
        session.follow_children(lambda: turn.session(program), places)
        session.stop_at(places[0])
        if work == "workers":
            readings["memory of the debuggers"] = Reading(_debuggers_megabytes(program), "MB")
        if turn.tool != DEBUGPY:
            session.resume()
            session.stop_at(native)
    return {"": Reading(float((turn.trial.folder / "seconds.txt").read_text())), **readings}


def _debuggers_megabytes(program: Program) -> float:
    debuggers = {
        pid for pid in processes.descendants() if str(program.script) not in processes.command_line(pid)
    }
    return processes.resident_megabytes(debuggers)


def stop_button(while_running: bool, turn: Turn) -> Readings:
    program = workloads.small(turn.options, "idle.py")
    session = turn.stopped_at(program, at("small.cpp", "add"))
    if while_running:
        session.resume()
        session.dap.wait_for_output("idle")
    pids = processes.descendants()
    clock = Clock()
    session.press_stop()
    turn.trial.wait_until_gone(pids)
    reading = clock.read()
    if left := [pid for pid in processes.descendants() if processes.alive(pid)]:
        raise Failed(f"left {processes.command_line(left[0])[0]} running")
    return {"": reading}


def _warm_and_cold(row: Row) -> list[Row]:
    return [row, evolve(row, name=f"{row.name}-cold", title=f"{row.title}, cold caches", cold=True)]


_STARTS = (*MIXED, UNDEBUGGED)
_RUNS = (*MIXED, DEBUGPY, UNDEBUGGED)

ROWS = [
    *_warm_and_cold(Row("start", "Start to first C++ stop, small module", start_small, _STARTS)),
    *_warm_and_cold(Row("start-torch", "Start to `THPVariable_rand`, PyTorch wheel", start_torch, _STARTS)),
    *_warm_and_cold(Row("start-tvm", "Start to `PrintType`, Debug build of TVM", start_tvm, _STARTS)),
    Row("python-step", "Python step", partial(step, "steps.py")),
    Row("native-step", "Native step", partial(step, "small.cpp")),
    *_warm_and_cold(Row("step-into", "Step Into C++, small module", step_into_small)),
    Row("step-into-read", "The same, after a second at the stop", partial(step_into_small, reading=1)),
    *_warm_and_cold(Row("step-into-tvm", "Step Into C++, Debug build of TVM", step_into_tvm)),
    Row("running-python", "Breakpoints not hit: CPU-bound Python", partial(running, "python"), _RUNS),
    Row("running-calls", "Breakpoints not hit: a million native calls", partial(running, "calls"), _RUNS),
    Row("running-torch", "Breakpoints not hit: `import torch`", partial(running, "torch"), _RUNS),
    Row("stop-button", "Stop button to all processes gone, at a C++ stop", partial(stop_button, False)),
    Row("stop-button-running", "Stop button to all processes gone, running", partial(stop_button, True)),
]
