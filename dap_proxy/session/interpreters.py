"""The interpreter of a launch that names none. Every editor and the command line rely on this one search."""

import os
import shutil

_ENVIRONMENTS = (".venv", "venv", "env", ".conda")


def in_workspace(folder: str | None) -> str | None:
    """The interpreter of the first environment in the folder that has one."""
    paths = [os.path.join(folder, name, "bin", "python") for name in _ENVIRONMENTS] if folder else []
    return next(filter(shutil.which, paths), None)


def default(workspace: str | None) -> str:
    return in_workspace(workspace) or "python3"
