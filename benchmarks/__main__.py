"""Times dap-proxy and its peers, in turns, and prints medians and ratios as Markdown."""

import argparse
import os
import signal
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from benchmarks import processes, report, scaling, waits
from benchmarks.outcomes import Cannot, Failed, Readings
from benchmarks.processes import Trial
from benchmarks.report import Cell, Cells
from benchmarks.tools import TOOLS, Tool
from benchmarks.turn import Row, Turn

ROWS = {row.name: row for row in (*waits.ROWS, *scaling.ROWS)}
_BUILD = Path(__file__).resolve().parents[1] / ".build"


def _path(text: str) -> Path:
    # Resolving links would take an interpreter out of its virtual environment.
    return Path(text).absolute()


def _command(text: str) -> str:
    return str(_path(text)) if "/" in text else text


def _parse() -> Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description=__doc__,
        epilog=f"Rows: {' '.join(ROWS)}. Tools: {' '.join(TOOLS)}.",
    )
    add, peers = parser.add_argument, _BUILD / "peers" / "bin"
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help="default: all")
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS), metavar="TOOL", help="default: all")
    add("--repetitions", type=int, default=5, help="timed trials of each tool (default: 5)")
    add("--no-warm-up", action="store_true", help="skip the untimed trial that fills the caches")
    add("--timeout", type=float, default=300, help="seconds allowed for one trial (default: 300)")
    add(
        "--reading",
        type=float,
        default=0,
        metavar="SECONDS",
        help="how long a scaling row that starts from a Python stop first waits there (default: 0)",
    )
    add("--shrink", type=int, default=1, metavar="N", help="divide the sizes of the scaling rows by N")
    add("--python", type=_path, default=peers / "python", help="the interpreter for the small programs")
    add("--seam", type=_command, default=str(peers / "seam"), help="Seam's executable")
    add("--routine-gdb", type=_command, default="gdb", help="the gdb of the two-debugger routine")
    add("--gdb", type=_command, help="the gdb for dap-proxy (default: its own choice)")
    add("--lldb-dap", type=_command, help="the lldb-dap for dap-proxy (default: its own choice)")
    add(
        "--frameworks-python",
        type=_path,
        default=_BUILD / "frameworks" / "bin" / "python",
        help="an interpreter that has PyTorch",
    )
    add("--tvm", type=_path, help="TVM's source folder, with a Debug build in build/")
    add("--tvm-python", type=_path, help="an interpreter that has that TVM's dependencies")
    add(
        "--tvm-function",
        default="tvm::codegen::CodeGenSourceBase::PrintType",
        help="where to break in TVM (default: the PrintType that CodeGenC inherits, which every tool finds)",
    )
    options = parser.parse_args()
    if min(options.repetitions, options.shrink, options.timeout) <= 0:
        parser.error("--repetitions, --shrink and --timeout must be above zero")
    return options


def _environment(cache: Path) -> dict[str, str]:
    """Without the settings that turn off bytecode caches or send a debugger to the network."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith(("PYTHON", "DEBUGINFOD"))}
    return kept | {"XDG_CACHE_HOME": str(cache)}


def _try(row: Row, tool: Tool, size: int, options: Namespace, caches: Path) -> Readings | Cannot | Failed:
    with tempfile.TemporaryDirectory(prefix="benchmark-") as name:
        folder = Path(name)
        cache = folder / "cache" if row.cold else caches / tool.name
        trial = Trial(folder, _environment(cache), options.timeout)
        try:
            return row.measure(Turn(tool, options, trial, size))
        except (Cannot, Failed) as problem:
            return problem
        except (OSError, LookupError, TypeError, ValueError) as error:
            # A tool that cannot start, or whose answer has the wrong shape.
            return Failed(repr(error))
        finally:
            trial.close()


def _measure(row: Row, size: int, tools: Sequence[Tool], options: Namespace, caches: Path) -> Cells:
    cells = {tool: Cell() for tool in tools}
    for repetition in range(1 if options.no_warm_up else 0, options.repetitions + 1):
        first = repetition % len(tools)
        for tool in (*tools[first:], *tools[:first]):
            cell = cells[tool]
            if len(cell.problems) >= 2 and not cell.trials:
                continue
            outcome = _try(row, tool, size, options, caches)
            if isinstance(outcome, Exception):
                cell.problems.append(outcome)
                text = f"{type(outcome).__name__.lower()}: {outcome}"
            else:
                if repetition:
                    cell.trials.append(outcome)
                text = ", ".join(
                    f"{key} {report.amount(one)} {one.flaw}".strip() for key, one in outcome.items()
                )
            name = f"{row.name} {size}" if size else row.name
            print(f"{name}, {tool.name}, {repetition or 'warm-up'}: {text}", file=sys.stderr)
    return cells


def main() -> None:
    options = _parse()
    tools = [tool for name, tool in TOOLS.items() if name in options.tools]
    load = os.getloadavg()[0]
    processes.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results: report.Results = []
    with tempfile.TemporaryDirectory(prefix="benchmark-caches-") as caches:
        try:
            for row in (ROWS[name] for name in options.rows):
                if entrants := [tool for tool in tools if tool in row.tools]:
                    usual = max(row.size // options.shrink, 1)
                    sizes = (usual, 10 * usual) if row.size else (0,)
                    cells = {size: _measure(row, size, entrants, options, Path(caches)) for size in sizes}
                    results.append((row, cells))
        finally:
            # An interrupted run still shows the rows that it finished.
            print(report.markdown(results, tools, options, load))


if __name__ == "__main__":
    main()
