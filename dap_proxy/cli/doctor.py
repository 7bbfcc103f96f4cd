"""`dap-proxy doctor`: checks what a session needs, and then tries one."""

import argparse
import json
import os
import subprocess
from pathlib import Path

import anyio

from dap_proxy.arch import cpu, floats
from dap_proxy.binary.elf import PAGE, BadElf, Elf
from dap_proxy.breakpoints import unbound
from dap_proxy.cli import restrictions, trial
from dap_proxy.cli.screen import Screen, Style, in_options
from dap_proxy.cli.serve import start_log
from dap_proxy.cpython.layout import FREE_THREADED_LAYOUTS, LAYOUTS
from dap_proxy.cpython.version import SUPPORTED
from dap_proxy.errors import UserError
from dap_proxy.native import choice
from dap_proxy.process import procfs
from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json
from dap_proxy.session import interpreters
from dap_proxy.session.config import Config
from dap_proxy.symbols import projects, usercode
from dap_proxy.symbols.sources import Sources
from dap_proxy.waiting import Signal

_PROBE = Path(__file__).with_name("probe.py")
_PROBE_SECONDS = 60
_MOST_LIBRARIES = 5
_MARKS = {Style.GOOD: "ok", Style.WARNING: "note", Style.BAD: "FAIL"}
_SCOPES = {
    0: "allowed for launch and attach",
    1: "kernel.yama.ptrace_scope is 1: launches work, but an attach needs the program's consent",
}


class Doctor:
    def __init__(self) -> None:
        self._screen = Screen(1)
        self.has_failed = False

    def tell(self, style: Style, topic: str, text: str) -> None:
        self.has_failed |= style is Style.BAD
        paint = self._screen.paint
        first, *rest = in_options(text).split("\n")
        mark = paint(f"{_MARKS[style]:<5}", style)
        self._screen.show(
            f"{mark} {paint(topic, Style.STRONG)}: {paint(first)}", *(f"      {paint(it)}" for it in rest)
        )

    def interpreter(self, given: str | None, module: str | None) -> Json | None:
        """What the interpreter says of itself and of the module."""
        try:
            python = Config("launch", {"python": given}).interpreter(dict(os.environ))[0]
            command = [python, "-c", _PROBE.read_text(), module or ""]
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
            )
            facts: Json = json.loads(done.stdout.rstrip().rpartition(b"\n")[2])
            text = f"{python} is {facts['name']}"
        except (UserError, OSError, subprocess.TimeoutExpired) as error:
            self.tell(Style.BAD, "interpreter", str(error))
            return None
        except (ValueError, LookupError, TypeError):
            said = done.stderr.decode(errors="replace").strip()[-300:]
            self.tell(Style.BAD, "interpreter", f"{python} did not run Python code. Check --python. {said}")
            return None
        layouts = FREE_THREADED_LAYOUTS if facts["is_free_threaded"] else LAYOUTS
        if not facts["is_cpython"] or tuple(facts["version"]) not in layouts:
            self.tell(Style.BAD, "interpreter", f"{text}, but {SUPPORTED} is needed.")
            return None
        self.tell(Style.GOOD, "interpreter", text)
        other = None if given else interpreters.in_workspace(os.getcwd())
        if other and os.path.dirname(other) != os.path.dirname(python):
            text = f"An editor that opens this folder uses {other}. Check that one with --python."
            self.tell(Style.WARNING, "interpreter", text)
        return {**facts, "python": python}

    def debuggers(self, modes: list[str], path: str | None) -> list[str]:
        """Those that are there. One is enough."""
        found, missing = [], {}
        for mode in modes:
            try:
                self.tell(Style.GOOD, mode, choice.choose(mode, path, Signal()).path)
                found.append(mode)
            except UserError as error:
                missing[mode] = str(error)
        for mode, text in missing.items():
            self.tell(Style.WARNING if found else Style.BAD, mode, text)
        return found

    def permission(self) -> None:
        """Only the session can show whether a container or a security module forbids ptrace."""
        scope = procfs.yama_scope()
        if scope in _SCOPES:
            self.tell(Style.WARNING if scope else Style.GOOD, "ptrace policy", _SCOPES[scope])
        else:
            remedy = "Run: sudo sysctl kernel.yama.ptrace_scope=1" if scope == 2 else "Lower it, and reboot."
            style = Style.WARNING if scope == 2 and os.geteuid() == 0 else Style.BAD
            self.tell(style, "ptrace policy", f"kernel.yama.ptrace_scope is {scope}. {remedy}")

    def processor(self) -> None:
        text = f"{cpu.NAME} with pages of {PAGE >> 10} kB"
        if not floats.CAN_TRAP:
            text += ". The NaN filter watches NumPy and PyTorch, but not your native code."
        self.tell(Style.GOOD, "processor", text)

    def kernel(self) -> None:
        fine = Style.GOOD, f"Linux {os.uname().release} denies nothing that dap-proxy uses"
        for style, text in list(restrictions.found()) or [fine]:
            self.tell(style, "system", text)

    def module(self, name: str, facts: Json) -> list[Library] | None:
        if facts["error"]:
            self.tell(
                Style.BAD, name, f"{facts['python']} cannot find it ({facts['error']}). Install it there."
            )
            return None
        libraries = []
        for path in dict.fromkeys(map(os.path.realpath, facts["libraries"])):
            try:
                libraries.append(Library(Elf(path), 0))
            except (OSError, BadElf, IndexError) as error:
                self.tell(Style.WARNING, os.path.basename(path), f"cannot be read: {error}")
        if not facts["libraries"]:
            self.tell(Style.WARNING, name, "has no native code of its own. Name the extension module.")
        libraries.sort(key=lambda library: -library.elf.stat.st_size)
        sources, fixes = Sources({}, [os.getcwd()]), set[str]()
        for library in libraries[:_MOST_LIBRARIES]:
            self._library(library, sources, fixes)
        if len(libraries) > _MOST_LIBRARIES:
            self.tell(
                Style.WARNING, name, f"{len(libraries) - _MOST_LIBRARIES} smaller libraries are not listed."
            )
        return libraries

    def _library(self, library: Library, sources: Sources, fixes: set[str]) -> None:
        notes, project = [], sources.project(os.path.join(os.getcwd(), "setup.py"))
        if library.elf.debug_file.is_readable(".debug_line"):
            files = [file for file in library.lines.files() if usercode.is_own_source(file)]
            here = {file: path for file in files if (path := sources.local(file))}
            count = f", and {len(here)} of its {len(files)} source files are here" if files else ""
            text = f"has debug information{count}"
            if files and not here:
                folder = os.path.dirname(files[0])
                notes.append(f"It was built in {folder}. Run this in the sources' folder to check them too.")
            newest = max(here.values(), key=os.path.getmtime, default=None)
            notes += filter(
                None, [unbound.warning(library, sources.project(newest) if newest else project, newest)]
            )
        else:
            reach = "exported functions" if library.symbols.stripped else "functions"
            text = f"{unbound.lack(library)}: breakpoints bind to {reach} by name, but not to lines"
            fix = project.fix if project.makes(library.path) else projects.fix_for_library(library.path)
            notes += filter(None, [unbound.warning(library, project, None), None if fix in fixes else fix])
            fixes.add(fix)
        is_fine = bool(library.lines.size) and not notes
        self.tell(Style.GOOD if is_fine else Style.WARNING, library.path, "\n".join([text, *notes]))

    def session(self, configuration: Json, module: str | None, libraries: list[Library]) -> None:
        topic = f"session with {configuration['MIMode']}"
        entries = {f"PyInit_{projects.module_name(library.path)}": library for library in libraries}
        starts = [name for name, library in entries.items() if library.exported(name)]
        try:
            self.tell(Style.GOOD, topic, anyio.run(trial.run, configuration, module, starts))
        except UserError as error:
            self.tell(Style.BAD, topic, str(error))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "dap-proxy doctor", description="Checks this machine, and tries a short debug session."
    )
    parser.add_argument("module", nargs="?", metavar="MODULE", help="an extension or a package to check too")
    parser.add_argument("--python", metavar="P", help="the interpreter; the default is python3 on the PATH")
    parser.add_argument("--backend", choices=("gdb", "lldb"), help="check this native debugger only")
    parser.add_argument("--debugger-path", metavar="PATH", help="the gdb or lldb-dap to use; needs --backend")
    parser.add_argument("--log", metavar="FILE", help="record the session's conversations")
    options = parser.parse_args(argv)
    if options.module is not None and not all(part.isidentifier() for part in options.module.split(".")):
        parser.error(f"{options.module!r} is no module name. Write it as in an import statement.")
    if options.debugger_path and not options.backend:
        parser.error("--debugger-path needs --backend.")
    start_log(options.log)
    doctor = Doctor()
    try:
        facts = doctor.interpreter(options.python, options.module)
        modes = doctor.debuggers(
            [options.backend] if options.backend else ["gdb", "lldb"], options.debugger_path
        )
        doctor.permission()
        doctor.processor()
        doctor.kernel()
        if facts:
            libraries = doctor.module(options.module, facts) if options.module else None
            for mode in modes:
                keys = {"python": facts["python"], "MIMode": mode, "miDebuggerPath": options.debugger_path}
                doctor.session(keys, None if libraries is None else options.module, libraries or [])
    except KeyboardInterrupt:
        return 130
    return int(doctor.has_failed)
