"""Launches that call one C function through ctypes, and so need no Python file."""

from pathlib import Path

from tests.harness import toolchain
from tests.harness.markers import Source
from tests.harness.story import Debug


def library(source: Source, compiler: toolchain.Compiler = toolchain.GCC) -> Path:
    name = source.path.stem
    return toolchain.library(name, source, compiler=compiler) / f"lib{name}.so"


def call(debug: Debug, path: Path, text: str, *breakpoints: object) -> None:
    """Launches a program that prints the result of `text`, a call of a function in the library at `path`."""
    code = f"import ctypes, os\nprint(ctypes.CDLL({str(path)!r}).{text})"
    debug.launch(code=code, breakpoints=breakpoints)
