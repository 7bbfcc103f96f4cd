"""The command line. Each command imports only what it needs, since an editor waits for the start."""

import gc
import os
import sys
import warnings

from dap_proxy import arch
from dap_proxy.cli.starting import starting
from dap_proxy.native import spawning


def _normalise_process() -> None:
    """Undoes what the server has inherited from the user's shell and cannot work with."""
    if sys.getfilesystemencoding() == "ascii":
        # Editors send paths, arguments and variables as Unicode. The program's own locale stays as it is.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # A pipe or a socket would take a closed standard descriptor's number. These stand-ins are not inherited.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)
    if sys.warnoptions:
        # PYTHONWARNINGS is meant for the program.
        warnings.simplefilter("ignore")


def main() -> None:
    if arch.MACHINE not in arch.SUPPORTED:
        sys.exit(f"dap-proxy runs on x86-64 and arm64, and this machine's processor is {arch.MACHINE}.")
    _normalise_process()
    words = sys.argv[1:]
    if words[:1] == ["run"]:
        with starting(with_gdb=True):
            from dap_proxy.cli import run
        sys.exit(run.main(words[1:]))
    if words[:1] == ["stacks"]:
        # It is over too soon for a collection to be worth its time.
        gc.disable()
        from dap_proxy.cli import stacks

        os._exit(stacks.main(words[1:]))
    if words[:1] == ["kernel"]:
        from dap_proxy.cli.kernel import main as kernel

        sys.exit(kernel.main(words[1:]))
    if words[:1] == ["doctor"]:
        from dap_proxy.cli import doctor

        sys.exit(doctor.main(words[1:]))
    with starting(with_gdb=not words or words[0] == "--log"):
        from dap_proxy.cli import serve
    status = serve.main(words)
    # The editor waits for this process to end, and taking the interpreter apart would only delay that.
    spawning.drop_unused()
    os._exit(status)
