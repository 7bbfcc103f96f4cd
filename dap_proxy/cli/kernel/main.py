"""`dap-proxy kernel`."""

import argparse
import importlib.util
import os
import re
import shlex
import sys

from dap_proxy.cli.screen import Screen, Style
from dap_proxy.cli.starting import starting
from dap_proxy.errors import UserError

_DESCRIPTION = 'Registers the Jupyter kernel "Python+C++", which debugs cells and native code together.'
# These are stored in the kernelspec, for `start`.
_SETTINGS = ("backend", "debugger_path", "source_map", "step_into", "log")


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no kernel name. Use letters, digits and . _ -")
    return text.lower()


def _path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text))


def _folder_pair(text: str) -> str:
    from dap_proxy.cli.run import folder_pair

    return "=".join(folder_pair(text))


def _parser(default_name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("dap-proxy kernel", description=_DESCRIPTION)
    actions = parser.add_subparsers(dest="action", required=True, metavar="install|remove")
    install = actions.add_parser("install", help="register the kernel", allow_abbrev=False)
    remove = actions.add_parser("remove", help="take it away", allow_abbrev=False)
    start = actions.add_parser("start", allow_abbrev=False)
    for add in (install.add_argument, start.add_argument):
        add(
            "--python", metavar="P", help="the interpreter with ipykernel; the default is python3 on the PATH"
        )
        add(
            "--backend", choices=("gdb", "lldb"), help="the native debugger; the default is gdb, if installed"
        )
        add(
            "--debugger-path",
            type=lambda text: _path(text) if "/" in text else text,
            metavar="PATH",
            help="the gdb or lldb-dap to use",
        )
        add(
            "--source-map",
            action="append",
            default=[],
            type=_folder_pair,
            metavar="BUILT=HERE",
            help="a folder where native code was built, and the folder that has its sources now",
        )
        add(
            "--step-into",
            action="append",
            default=[],
            metavar="PACKAGE",
            help="an installed Python package that steps and breakpoints may stop in; may be repeated",
        )
        add("--log", type=_path, metavar="FILE", help="record the conversations with both debuggers")
    for add in (install.add_argument, remove.add_argument):
        add(
            "--name",
            type=_name,
            default=default_name,
            help="to have a kernel for each of several environments",
        )
        add(
            "--prefix",
            type=_path,
            metavar="FOLDER",
            help="that Jupyter environment's kernels, not the user's",
        )
    start.add_argument("--spec-version", required=True)
    # VS Code writes --f, and quotes a path that has spaces.
    start.add_argument("-f", "--f", dest="connection_file", required=True, type=lambda text: text.strip('"'))
    return parser


def _stored(options: argparse.Namespace) -> list[str]:
    values = ((key.replace("_", "-"), getattr(options, key)) for key in _SETTINGS)
    return [
        f"--{key}={each}"
        for key, value in values
        for each in (value if type(value) is list else [value])
        if each
    ]


def _run(argv: list[str]) -> int:
    if not all(map(importlib.util.find_spec, ("jupyter_client", "zmq"))):
        install = f"{shlex.quote(sys.executable)} -m pip install 'jupyter_client>=8' 'pyzmq>=25'"
        raise UserError(f"The kernel needs the extra dap-proxy[jupyter]. Install its packages: {install}")
    from dap_proxy.cli.kernel import spec

    parser = _parser(spec.NAME)
    options, others = parser.parse_known_args(argv)
    if options.action == "start":
        if options.spec_version != str(spec.VERSION):
            raise UserError(
                "Another version of dap-proxy has registered this kernel. Run `dap-proxy kernel install`."
            )
        with starting(with_gdb=options.backend != "lldb" and not options.debugger_path):
            from dap_proxy.cli.kernel import supervisor

        return supervisor.run(options, others)
    if others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if options.action == "remove":
        Screen(1).say(f"Removed {spec.remove(options.name, options.prefix)}")
    else:
        python = spec.find_python(options.python)
        folder = spec.install(python, options.name, options.prefix, _stored(options))
        Screen(1).say(f"Installed the kernel {options.name} for {python} in {folder}")
    return 0


def main(argv: list[str]) -> int:
    try:
        return _run(argv)
    except (UserError, OSError) as error:
        Screen(2).say(f"dap-proxy: {error}", Style.WARNING)
        return 1
