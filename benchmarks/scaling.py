"""The waits that depend on the size of something."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from attrs import evolve

from benchmarks import workloads
from benchmarks.outcomes import Cannot, Failed, Readings
from benchmarks.sessions import FIRST_FRAMES, Place, Program, Session, Stop
from benchmarks.tools import DAP_PROXY, MIXED, OURS, SEAM, UNDEBUGGED, proxy_debugger
from benchmarks.turn import Clock, Row, Turn
from benchmarks.waits import first_stop, running
from benchmarks.wire import Json
from benchmarks.workloads import at

# Each worker has its own debuggers, so more at once would measure the machine's memory.
WORKERS_AT_ONCE = 16


def _require(count: int, wanted: int, what: str) -> None:
    if count < wanted:
        raise Failed(f"showed {count} of {wanted} {what}")


def _run_to(turn: Turn, case: str, place: Place, levels: int = FIRST_FRAMES) -> tuple[Session, Stop, Clock]:
    """The clock starts at Continue from a stop just before the case."""
    program = workloads.small(turn.options, "sized.py", case, turn.size)
    session = turn.stopped_at(program, at("sized.py", "before"), place)
    time.sleep(turn.options.reading)
    clock = Clock()
    session.resume()
    return session, session.stop_at(place, levels), clock


def threads(turn: Turn) -> Readings:
    session, stop, clock = _run_to(turn, "threads", at("small.cpp", "add"))
    started = clock.read()
    _require(stop.threads, turn.size, "threads")
    following = at("small.cpp", "added")
    clock = Clock()
    session.resume("next")
    session.stop_at(following)
    return {"start them and stop in C++": started, "native step": clock.read()}


def stack(turn: Turn) -> Readings:
    _, stop, clock = _run_to(turn, "stack", at("small.cpp", "add"), levels=0)
    reading = clock.read()
    # Only the C++ half is counted, since bare gdb shows no Python frames.
    shown, wanted = sum("descend" in frame.function for frame in stop.frames), turn.size // 2
    return {"": evolve(reading, flaw=f"showed {shown} of {wanted} C++ frames" if shown < wanted else "")}


def breakpoints(turn: Turn) -> Readings:
    return first_stop(turn, *workloads.many_functions(turn.options, turn.size))


def workers(turn: Turn) -> Readings:
    if turn.tool == SEAM:
        raise Cannot("Seam does not debug child processes")
    program = workloads.small(turn.options, "workers.py", turn.size, WORKERS_AT_ONCE)
    place = at("small.cpp", "add")

    def debug_worker(configuration: Json) -> None:
        child = turn.session(program)
        child.join(configuration, [place])
        child.stop_at(place)
        child.resume()
        child.wait_for_end()
        child.disconnect()

    session = turn.session(program)
    clock = Clock()
    session.launch(program, [place])
    with ThreadPoolExecutor(2 * WORKERS_AT_ONCE) as pool:
        children = []
        try:
            for _ in range(turn.size):
                children.append(pool.submit(debug_worker, session.next_child()))
        finally:
            # A worker's failure is the cause of any failure in the parent's session.
            for child in children:
                child.result()
    return {"": clock.read()}


def container(case: str, file: str, turn: Turn) -> Readings:
    session, stop, clock = _run_to(turn, case, at(file, "filled"))
    if "items" not in stop.variables:
        raise Failed("the container is not among the variables")
    values = session.first_page(stop.variables["items"])
    reading = clock.read()
    if "7" not in values:
        raise Failed("the container's elements are not shown")
    return {"": reading}


def output(turn: Turn) -> Readings:
    session, _, clock = _run_to(turn, "output", at("sized.py", "printed"))
    session.dap.wait_for_output("the end")
    reading = clock.read()
    _require("".join(session.dap.output).count("of the output"), turn.size, "lines")
    return {"": reading}


def condition(case: str, file: str, turn: Turn, by_count: bool = False) -> Readings:
    last, place = turn.size - 1, at(file, "hot")
    place = evolve(place, hits=turn.size) if by_count else evolve(place, condition=f"index == {last}")
    _, stop, clock = _run_to(turn, case, place)
    reading = clock.read()
    if (index := stop.variables.get("index", {}).get("value")) != str(last):
        raise Failed(f"stopped with index {index}, not {last}")
    return {"": reading}


def attach(turn: Turn) -> Readings:
    program = workloads.small(turn.options, "sized.py", "serve", turn.size)
    session, place = turn.session(program), at("small.cpp", "add")
    process = turn.trial.spawn([program.python, *program.words])
    if not (process.stdout and process.stdout.readline()):
        raise Failed(f"the program did not start: {turn.trial.last_error()}")
    clock = Clock()
    session.attach(process.pid, [place])
    stop = session.stop_at(place)
    reading = clock.read()
    _require(stop.threads, turn.size, "threads")
    return {"": reading}


def _run_command(turn: Turn, program: Program, place: Place) -> list[str]:
    command = [str(DAP_PROXY), "run", "--python", str(program.python), "--backend", turn.tool.name]
    if path := proxy_debugger(turn.tool, turn.options):
        command += ["--debugger-path", path]
    return [*command, "--break", f"{place.path}:{place.line}", *program.words]


def run(turn: Turn) -> Readings:
    program, place = workloads.small(turn.options, "calls.py", turn.size), at("small.cpp", "add")
    turn.trial.environment.update(program.environment)
    clock = Clock()
    printed = turn.trial.run(_run_command(turn, program, place))
    reading = clock.read()
    _require(printed.count(f"small.cpp:{place.line}"), turn.size, "stops")
    return {"": reading}


_RUNS = (*MIXED, UNDEBUGGED)

ROWS = [
    Row("threads", "{} threads", threads, size=200),
    Row("stack", "Whole mixed stack of {} frames", stack, size=1000),
    Row("breakpoints", "Start to first stop with {} breakpoints", breakpoints, size=100),
    Row("workers", f"{{}} workers that stop in C++, up to {WORKERS_AT_ONCE} at once", workers, size=16),
    Row("list", "Stop and open a list of {}", partial(container, "list", "sized.py"), size=100_000),
    Row("vector", "Stop and open a vector of {}", partial(container, "vector", "small.cpp"), size=100_000),
    Row("output", "{} lines of output", output, size=10_000),
    Row(
        "python-condition", "{} false conditions, Python", partial(condition, "loop", "sized.py"), size=10_000
    ),
    Row("native-condition", "{} false conditions, C++", partial(condition, "spin", "small.cpp"), size=1000),
    Row(
        "native-hits",
        "A hit count of {}, C++",
        partial(condition, "spin", "small.cpp", by_count=True),
        size=1000,
    ),
    Row(
        "hot-condition",
        "{} false conditions, C++",
        partial(condition, "spin", "small.cpp"),
        OURS,
        size=4_000_000,
    ),
    Row("forks", "{} forked children in turn, which never stop", partial(running, "forks"), _RUNS, size=10),
    Row("live-workers", "Start {} workers that live on", partial(running, "workers"), _RUNS, size=26),
    Row("loads", "Load 20 libraries, with {} loaded", partial(running, "loads"), _RUNS, size=50),
    Row("thread-starts", "Start and join {} threads in turn", partial(running, "threads"), _RUNS, size=200),
    Row("attach", "Attach to first C++ stop, {} threads", attach, size=10),
    Row("run", "`dap-proxy run` with {} stops", run, OURS, size=10),
]
