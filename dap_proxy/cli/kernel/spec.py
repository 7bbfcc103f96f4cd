"""The kernelspec: `dap-proxy kernel install` and `dap-proxy kernel remove`."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from dap_proxy.errors import UserError

# The version of the kernelspec's command line and metadata.
VERSION = 1
NAME, TITLE = "python-cpp", "Python+C++"
_OLDEST_IPYKERNEL = 6
_PROBE_SECONDS = 60
# VS Code takes a kernelspec's first word for the notebook's interpreter, and activates its environment.
_HAND_OVER = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
# The notebook's folder may have a file with the name of a standard module.
_START = "import sys; sys.path[:] = filter(None, sys.path); from dap_proxy.cli.main import main; main()"
_PROBE = "import sys; sys.path[:] = filter(None, sys.path); import ipykernel; print(ipykernel.__version__)"


def find_python(name: str | None) -> str:
    """Its links stay unresolved, since a venv's interpreter is one."""
    path = shutil.which(os.path.expanduser(name or "python3"))
    if path is None:
        raise UserError(f"There is no interpreter {name or 'python3 on the PATH'}. Name one with --python.")
    return os.path.abspath(path)


def check_ipykernel(python: str) -> None:
    """Raises UserError unless the interpreter has an ipykernel that will do."""
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"{python} cannot be run: {error}. Name an interpreter with --python.") from error
    install = f"{shlex.quote(python)} -m pip install"
    said = (probe.stderr if probe.returncode else probe.stdout).strip().rpartition("\n")[2]
    if probe.returncode:
        raise UserError(f"{python} cannot import ipykernel ({said}). Install it: {install} ipykernel")
    if not (major := said.partition(".")[0]).isdecimal():
        raise UserError(f"{python} is no Python interpreter. Name one with --python.")
    if int(major) < _OLDEST_IPYKERNEL:
        raise UserError(f"{python} has ipykernel {said}, which is too old. Upgrade: {install} -U ipykernel")


def install(python: str, name: str, prefix: str | None, options: list[str]) -> Path:
    """`options` are further words for `kernel start`. Gives the kernelspec's folder."""
    check_ipykernel(python)
    _must_be_ours(folder := _folder(name, prefix))
    start = [sys.executable, "-E", "-c", _START, "kernel", "start", f"--spec-version={VERSION}"]
    words = [*start, f"--python={python}", *options, "-f", "{connection_file}"]
    spec = {
        "argv": [python, "-I", "-S", "-c", _HAND_OVER, *words],
        "display_name": TITLE if name == NAME else f"{TITLE} ({name})",
        "language": "python",
        # VS Code would send a signal to each descendant too, and so to the debugger.
        "interrupt_mode": "message",
        "metadata": {"debugger": True, "supported_encryption": ["curve"], "dap-proxy": {"version": VERSION}},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.json").write_text(json.dumps(spec, indent=1) + "\n")
    return folder


def remove(name: str, prefix: str | None) -> Path:
    folder = _folder(name, prefix)
    if not folder.exists():
        raise UserError(f"There is no kernel in {folder}. Give the --name and --prefix that it was given.")
    _must_be_ours(folder)
    shutil.rmtree(folder)
    return folder


def _folder(name: str, prefix: str | None) -> Path:
    from jupyter_client.kernelspec import KernelSpecManager

    return Path(f"{prefix}/share/jupyter/kernels" if prefix else KernelSpecManager().user_kernel_dir, name)


def _must_be_ours(folder: Path) -> None:
    try:
        json.loads((folder / "kernel.json").read_bytes())["metadata"]["dap-proxy"]
    except (OSError, ValueError, LookupError, TypeError):
        if folder.exists():
            raise UserError(f"{folder} is another kernel, and is left alone. Give another --name.") from None
