"""Holds a program at a chosen place without sleeping."""

import os
from pathlib import Path


class Gate:
    """A FIFO that the program reads one byte from."""

    def __init__(self, path: Path) -> None:
        os.mkfifo(path)
        self._path = path
        self._fd = os.open(path, os.O_RDWR)

    def release(self) -> None:
        os.write(self._fd, b"x")

    def close(self) -> None:
        os.close(self._fd)

    def __fspath__(self) -> str:
        return str(self._path)
