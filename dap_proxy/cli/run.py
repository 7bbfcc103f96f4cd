"""`dap-proxy run`: a debug session on the terminal."""

import argparse
import contextlib
import itertools
import math
import os
import re
import shutil

import anyio

from dap_proxy.agent.rules import PythonRule
from dap_proxy.breakpoints.table import BreakpointKind, BreakpointSpec
from dap_proxy.cli.incidents import Incidents
from dap_proxy.cli.screen import Screen, Style
from dap_proxy.cli.serve import start_log
from dap_proxy.cli.stacks import seconds
from dap_proxy.cli.watching import Watcher
from dap_proxy.errors import UserError
from dap_proxy.protocol import loopback
from dap_proxy.protocol.wire import Json
from dap_proxy.session.config import is_elf

_USAGE = """dap-proxy run [options] SCRIPT [ARGUMENT...]
       dap-proxy run [options] -m MODULE [ARGUMENT...]
       dap-proxy run [options] -c CODE [ARGUMENT...]
       dap-proxy run [options] COMMAND [ARGUMENT...]
       dap-proxy run [options] --core FILE"""
_DESCRIPTION = (
    "Runs a program, and prints its Python and C++ stack at each breakpoint, crash and uncaught exception."
)
_TARGETS = {"-m": "module", "-c": "code"}
_REPEAT, _LISTEN = "--until-failure", "--listen"
_USUAL_PORT = 5678
_FLAGS = {
    "--nan": "also stop where PyTorch, NumPy or your native code first makes a NaN",
    "--all-frames": "show folded frames too, and let breakpoints stop in installed Python packages",
    "--all-threads": "show the stack of every thread",
    "--no-children": "leave child processes alone",
}
# The search for a file that is given by the end of its path gives up after so many folders.
_MOST_FOLDERS = 20_000


def _find_file(name: str) -> str:
    """As in gdb, the end of a path is enough, if one file under the working folder has it."""
    if os.path.isfile(name):
        return os.path.abspath(name)
    found = []
    for folder, folders, files in itertools.islice(os.walk(os.getcwd()), _MOST_FOLDERS):
        folders[:] = [each for each in folders if not each.startswith(".")]
        path = os.path.join(folder, os.path.basename(name))
        if os.path.basename(name) in files and path.endswith("/" + name):
            found.append(path)
    if len(found) > 1:
        raise argparse.ArgumentTypeError(f"{name} may be {' or '.join(sorted(found)[:5])}. Give its path.")
    if not found:
        raise argparse.ArgumentTypeError(f"there is no file {name} in or under this folder. Give its path.")
    return found[0]


def _breakpoint(text: str) -> BreakpointSpec:
    match = re.fullmatch(r"(.+):([0-9]{1,9})", text, re.DOTALL)
    if match and int(match[2]):
        return BreakpointSpec(BreakpointKind.LINE, _find_file(match[1]), int(match[2]))
    name = text.strip().removesuffix("()")
    if match or not name or name.isdigit() or re.search(r"(?<!:):(?!:)|\.(py|c|cc|cpp|h)$", name):
        raise argparse.ArgumentTypeError(f"{text!r} is neither FILE:LINE nor the name of a function.")
    return BreakpointSpec(BreakpointKind.FUNCTION, name)


def _is_in_library(spec: BreakpointSpec) -> bool:
    return spec.kind is BreakpointKind.LINE and spec.is_python and not PythonRule(True).is_users(spec.name)


def folder_pair(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (equals and old and new):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form BUILT=HERE.")
    return old, os.path.abspath(os.path.expanduser(new))


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of runs.")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dap-proxy run", _USAGE, _DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("--python", metavar="P", help="the interpreter; the default is python3 on the PATH")
    add(
        "-b",
        "--break",
        dest="specs",
        action="append",
        default=[],
        type=_breakpoint,
        metavar="FILE:LINE|FUNCTION",
        help="a breakpoint in either language; may be repeated",
    )
    add("--core", metavar="FILE", help="show the stacks in a core file instead of running a program")
    add("--backend", choices=("gdb", "lldb"), help="the native debugger; the default is gdb, if installed")
    add("--debugger-path", metavar="PATH", help="the gdb or lldb-dap to use")
    add(
        "--source-map",
        action="append",
        default=[],
        type=folder_pair,
        metavar="BUILT=HERE",
        help="a folder where native code was built, and the folder that has its sources now",
    )
    add("--library-path", metavar="FOLDERS", help="where libraries that have moved are, separated by :")
    add("--timeout", type=seconds, metavar="SECONDS", help="then print the job's stacks, and end it with 124")
    add(
        _REPEAT,
        nargs="?",
        const=math.inf,
        type=_count,
        metavar="N",
        help="repeat the run until it fails, at most N times",
    )
    add(
        _LISTEN,
        nargs="?",
        const=_USUAL_PORT,
        type=int,
        metavar="PORT",
        help=f"wait for an editor on this loopback port; the default is {_USUAL_PORT}, and 0 picks one",
    )
    add("--report", metavar="FILE", help="write each crash and hang as JSON")
    for flag, text in _FLAGS.items():
        add(flag, action="store_true", help=text)
    add("--log", metavar="FILE", help="record the conversations with both debuggers")
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Ours, and the program's: as with `python`, options end at the script, the module or the code."""
    at = 0
    while at < len(words) and words[at].startswith("-") and words[at][:2] not in _TARGETS:
        word = words[at]
        if word == "--":
            return words[:at], words[at + 1 :]
        is_whole = word in (*_FLAGS, "-h", "--help") or "=" in word or (word[1:2] != "-" and len(word) > 2)
        if word in (_REPEAT, _LISTEN):
            is_whole = not "".join(words[at + 1 : at + 2]).isdecimal()
        at += 1 if is_whole else 2
    return words[:at], words[at:]


def _launch(parser: argparse.ArgumentParser, words: list[str]) -> Json:
    first, *arguments = words
    if first[:2] not in _TARGETS and not os.path.exists(first) and (command := shutil.which(first)):
        key, target = "executable", os.path.abspath(command)
    elif first[:2] not in _TARGETS:
        key, target = "executable" if is_elf(first) else "program", first
    elif first[2:] or arguments:
        key, target = _TARGETS[first[:2]], first[2:] or arguments.pop(0)
    else:
        parser.error(f"{first} needs the {_TARGETS[first]} to run.")
    # Into a pipe or a file, the program's output would otherwise come after stops that it preceded.
    unbuffered = {} if os.isatty(1) or "PYTHONUNBUFFERED" in os.environ else {"PYTHONUNBUFFERED": "1"}
    return {
        "request": "launch",
        key: target,
        "args": arguments,
        "console": "integratedTerminal",
        "env": unbuffered,
    }


def _repeat(configuration: Json, options: argparse.Namespace, incidents: Incidents) -> int:
    """Runs the program until it fails, or as often as was asked. Returns the last exit status."""
    all_threads, errors = options.all_threads or bool(options.core), Screen(2)
    while True:
        watcher = Watcher(
            configuration,
            options.specs,
            options.all_frames,
            all_threads,
            incidents,
            options.timeout,
            options.nan,
        )
        status = anyio.run(watcher.watch)
        if not options.until_failure or watcher.is_interrupted:
            return status
        # A launcher or a test runner may outlive the crash of a child, and even report success.
        if status or incidents.has_crash:
            errors.say(f"dap-proxy: Run {incidents.run} has failed.", Style.WARNING)
            return status or 1
        if incidents.run == options.until_failure:
            errors.say(f"dap-proxy: None of {incidents.run} runs has failed.")
            return 0
        incidents.run += 1


def _listen(parser: argparse.ArgumentParser, port: int, configuration: Json) -> int:
    from dap_proxy.cli.listening import Offer

    try:
        listener = loopback.listen(port)
    except UserError as error:
        parser.error(str(error))
    with listener:
        return anyio.run(Offer(configuration).serve, listener)


def main(argv: list[str]) -> int:
    parser = _parser()
    ours, theirs = _split(argv)
    options = parser.parse_args(ours)
    if options.core and (theirs or options.specs):
        parser.error("--core runs nothing, so it takes neither a program nor breakpoints.")
    if options.core and (options.timeout or options.report or options.until_failure):
        parser.error("--core runs nothing, so it takes no --timeout, --until-failure or --report.")
    watches = (options.core, options.specs, options.timeout, options.report, options.nan, options.all_threads)
    if options.listen is not None and (any(watches) or options.until_failure):
        parser.error(
            "--listen leaves breakpoints and reports to the editor, so it takes no options for them."
        )
    if not options.core and not theirs:
        parser.error("name a script, -m MODULE, -c CODE or --core FILE.")
    start_log(options.log)
    target = {"request": "attach", "coreDumpPath": options.core} if options.core else _launch(parser, theirs)
    configuration = {
        **target,
        "cwd": os.getcwd(),
        "python": options.python,
        "MIMode": options.backend,
        "miDebuggerPath": options.debugger_path,
        "sourceFileMap": dict(options.source_map),
        "additionalSOLibSearchPath": options.library_path,
        "justMyCode": not (options.all_frames or any(map(_is_in_library, options.specs))),
        "subProcess": not options.no_children,
    }
    if options.listen is not None:
        return _listen(parser, options.listen, configuration)
    try:
        incidents = Incidents(options.report, options.all_frames, options.all_threads)
    except OSError as error:
        parser.error(f"--report: {options.report} cannot be written: {error.strerror}.")
    status = _repeat(configuration, options, incidents)
    with contextlib.suppress(OSError):
        incidents.write(status)
    return status
