"""The results as Markdown."""

import os
import platform
import re
import statistics
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from attrs import define, field

from benchmarks.outcomes import Cannot, Failed, Reading, Readings
from benchmarks.tools import (
    GDB,
    LLDB,
    OURS,
    SEAM,
    Tool,
    debugpy_host,
    first_line,
    package_version,
    python_version,
)
from benchmarks.turn import Row


@define
class Cell:
    """One tool's trials of one row at one size."""

    trials: list[Readings] = field(factory=list)
    problems: list[Cannot | Failed] = field(factory=list)

    def median(self, label: str) -> Reading | None:
        readings = [trial[label] for trial in self.trials if label in trial]
        if not readings:
            return None
        value = statistics.median(one.value for one in readings)
        return Reading(value, readings[0].unit, max(one.flaw for one in readings))


Cells = dict[Tool, Cell]
Results = list[tuple[Row, dict[int, Cells]]]


def amount(reading: Reading) -> str:
    value, unit = reading.value, reading.unit
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _ratio(above: Reading | None, below: Reading | None) -> str:
    return f"{above.value / below.value:.2f}x" if above and below else ""


class _Tables:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self.notes: list[str] = []

    def _note(self, tool: Tool, text: str) -> str:
        note = f"{tool.title}: {' '.join(text.split())[:300]}"
        if note not in self.notes:
            self.notes.append(note)
        return f"[{self.notes.index(note) + 1}]"

    def _cell(self, tool: Tool, cell: Cell, reading: Reading | None, ours: Reading | None) -> str:
        words = []
        if reading:
            words.append(amount(reading))
            if ours and tool not in OURS:
                words.append(f"({_ratio(reading, ours)})")
            if reading.flaw:
                words += ["wrong", self._note(tool, reading.flaw)]
        if cell.problems:
            if cell.trials:
                words.append(f"{len(cell.problems)} of {len(cell.problems) + len(cell.trials)}")
            words.append("cannot" if isinstance(cell.problems[0], Cannot) else "failed")
            words += dict.fromkeys(self._note(tool, str(problem)) for problem in cell.problems)
        return " ".join(words)

    def table(self, results: Results) -> list[str]:
        tools = [tool for tool in self._tools if any(tool in row.tools for row, _ in results)]
        lines = [["Wait", *(tool.title for tool in tools), "Seam / lldb"], ["---"] * (len(tools) + 2)]
        for row, sizes in results:
            every = [cell for cells in sizes.values() for cell in cells.values()]
            for label in dict.fromkeys(key for cell in every for one in cell.trials for key in one) or [""]:
                medians = []
                for size, cells in sizes.items():
                    median = {tool: cell.median(label) for tool, cell in cells.items()}
                    medians.append(median)
                    title = row.title.format(f"{size:,}") + (f": {label}" if label else "")
                    texts = [
                        self._cell(tool, cells[tool], median[tool], median.get(GDB)) if tool in cells else ""
                        for tool in tools
                    ]
                    lines.append([title, *texts, _ratio(median.get(SEAM), median.get(LLDB))])
                if row.size:
                    usual, tenfold = medians
                    growth = [_ratio(tenfold.get(tool), usual.get(tool)) for tool in tools]
                    lines.append(["*growth for 10x the input*", *growth, ""])
        return [f"| {' | '.join(line)} |" for line in lines]


def _field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)", Path(file).read_text(), re.MULTILINE)
    return found[1] if found else "0"


def _setting(options: Namespace, load: float) -> list[str]:
    ours = Path(sys.executable)
    memory = int(_field("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    commit = first_line("git", "-C", Path(__file__).parent, "describe", "--always", "--dirty")
    lldb = Path(options.lldb_dap).name.replace("-dap", "") if options.lldb_dap else "lldb-19"
    lldb_path = Path(options.lldb_dap or "").with_name(lldb) if options.lldb_dap else lldb
    facts = {
        "Hardware": f"{_field('/proc/cpuinfo', 'model name')}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB; load {load:.1f} at the start",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "dap-proxy": f"{package_version(ours, 'dap-proxy')} {commit} on Python {python_version(ours)}; "
        f"{first_line(options.gdb or 'gdb', '--version')}; {first_line(lldb_path, '--version')}",
        "Seam": first_line(options.seam, "--version"),
        "Two debuggers": f"debugpy {package_version(debugpy_host(options.python), 'debugpy')}; "
        f"{first_line(options.routine_gdb, '--version')}",
        "Small module": f"Python {python_version(options.python)}, "
        f"pybind11 {package_version(ours, 'pybind11')}, {first_line('g++', '--version')}",
    }
    if torch := package_version(options.frameworks_python, "torch"):
        facts["PyTorch"] = f"{torch} on Python {python_version(options.frameworks_python)}"
    if options.tvm and options.tvm_python:
        size = sum(path.stat().st_size for path in options.tvm.glob("build/lib/libtvm_compiler.so"))
        facts["TVM"] = (
            f"libtvm_compiler.so of {size / 1e6:.0f} MB on Python {python_version(options.tvm_python)}, "
            f"breakpoint on `{options.tvm_function}`"
        )
    return [f"- {name}: {text}" for name, text in facts.items() if text]


def markdown(results: Results, tools: Sequence[Tool], options: Namespace, load: float) -> str:
    tables = _Tables(tools)
    legend = (
        f"Medians of {options.repetitions}. In parentheses: that figure divided by dap-proxy's with gdb, "
        "so above 1x dap-proxy is ahead."
    )
    blocks = [[legend]]
    for scaled in (False, True):
        if part := [(row, sizes) for row, sizes in results if bool(row.size) == scaled]:
            blocks.append(tables.table(part))
    blocks.append([f"{number}. {note}" for number, note in enumerate(tables.notes, 1)])
    blocks.append(_setting(options, load))
    return "\n\n".join("\n".join(block) for block in blocks if block)
