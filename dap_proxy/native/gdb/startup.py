"""gdb's command line. It imports little, so that gdb can start while the server's own modules load."""

import contextlib
import shutil

from dap_proxy.native import spawning

_SETTINGS = (
    "set auto-load off",
    "set debuginfod enabled off",
    "set auto-solib-add off",
    "set mi-async on",
    "set non-stop on",
    "set confirm off",
    "set width 0",
    "set exec-file-mismatch off",
    "set print frame-arguments none",
    "set print thread-events off",
    "set print inferior-events off",
    "set print static-members off",
    "set print symbol off",
    "set print null-stop on",
    "set unwindonsignal on",
    # gdb then fails the one command, where it would abort.
    *(f"maint set internal-{kind} {act} no" for kind in ("error", "warning") for act in ("quit", "corefile")),
    "python " + spawning.import_statement("dap_proxy.native.gdb.inside.commands"),
)
ARGUMENTS = ["--interpreter=mi3", "--nx", "--quiet", *(word for each in _SETTINGS for word in ("-iex", each))]


def start_ahead() -> None:
    """Most sessions will want this gdb. `spawning.drop_unused` ends it otherwise."""
    if path := shutil.which("gdb"):
        with contextlib.suppress(OSError):
            spawning.start_ahead([path, *ARGUMENTS])
