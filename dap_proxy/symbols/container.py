"""A program with mounts of its own has other names for Python files than the editor has."""

import os
from collections.abc import Mapping

from dap_proxy.process import namespaces
from dap_proxy.process.process import Process


def _moved(path: str, old: str, new: str) -> str | None:
    return new.rstrip("/") + path[len(old.rstrip("/")) :] if path.startswith(old.rstrip("/") + "/") else None


class ContainerPaths:
    """`sourceFileMap` pairs the folders. A file that it does not cover is shown through /proc/PID/root."""

    def __init__(self, process: Process, file_map: Mapping[str, str]) -> None:
        self._process = process
        self._root = f"/proc/{process.pid}/root"
        self._is_contained = process.is_live and bool(namespaces.foreign(process.pid, "mnt"))
        self._pairs = sorted(file_map.items(), reverse=True)

    def ours(self, path: str) -> str:
        if not self._is_contained:
            return path
        mapped = filter(None, (_moved(path, theirs, ours) for theirs, ours in self._pairs))
        return next(filter(os.path.isfile, mapped), None) or self._process.locate(path)

    def theirs(self, path: str) -> str:
        if not self._is_contained:
            return path
        mapped = (_moved(path, ours, theirs) for theirs, ours in [("/", self._root), *self._pairs])
        return next((it for it in mapped if it and os.path.isfile(self._root + it)), path)
