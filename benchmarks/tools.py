"""The tools under comparison, and what each of them cannot do."""

import functools
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from attrs import frozen

from benchmarks.outcomes import Cannot
from benchmarks.processes import Trial
from benchmarks.sessions import PythonOnly, Session, TwoDebuggers

DAP_PROXY = Path(sys.executable).with_name("dap-proxy")


@frozen
class Tool:
    name: str
    title: str


GDB = Tool("gdb", "dap-proxy, gdb")
LLDB = Tool("lldb", "dap-proxy, lldb")
SEAM = Tool("seam", "Seam")
ROUTINE = Tool("routine", "Two debuggers")
DEBUGPY = Tool("debugpy", "debugpy alone")
UNDEBUGGED = Tool("undebugged", "Undebugged")

OURS = (GDB, LLDB)
MIXED = (*OURS, SEAM, ROUTINE)
TOOLS = {tool.name: tool for tool in (*MIXED, DEBUGPY, UNDEBUGGED)}


@functools.cache
def first_line(*command: str | Path) -> str:
    """What a command prints first, or nothing if it cannot run."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout.strip().partition("\n")[0]


def python_version(python: Path) -> str:
    return first_line(python, "-c", "import platform; print(platform.python_version())")


def package_version(python: Path, name: str) -> str:
    return first_line(python, "-c", f"import importlib.metadata as m; print(m.version({name!r}))")


def debugpy_host(python: Path) -> Path:
    """The program's own debugpy comes first, since its compiled tracer fits that interpreter."""
    return python if package_version(python, "debugpy") else Path(sys.executable)


def proxy_debugger(tool: Tool, options: Namespace) -> str | None:
    return str(path) if (path := options.gdb if tool == GDB else options.lldb_dap) else None


def prepare(tool: Tool, options: Namespace, python: Path, trial: Trial) -> Session:
    """A session that has started nothing yet."""
    if tool in OURS:
        keys = {"type": "python-cpp", "MIMode": tool.name}
        if path := proxy_debugger(tool, options):
            keys["miDebuggerPath"] = path
        return Session(trial, [DAP_PROXY], keys)
    if tool == SEAM:
        if not shutil.which(options.seam):
            raise Cannot("Seam is not installed: give --seam")
        version = python_version(python)
        if int(version.split(".")[1]) < 12:
            raise Cannot(f"Seam needs Python 3.12 or newer, and this program runs on {version}")
        return Session(trial, [options.seam, "dap"], {"type": "seam"})
    adapter: list[str | Path] = [debugpy_host(python), "-m", "debugpy.adapter"]
    if tool == DEBUGPY:
        return PythonOnly(trial, adapter, {"type": "debugpy"})
    return TwoDebuggers(trial, adapter, {"type": "debugpy"}, options.routine_gdb)
