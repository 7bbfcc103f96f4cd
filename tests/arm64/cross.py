"""Builds programs for arm64, and runs them under QEMU's emulation of one process."""

import subprocess
from pathlib import Path

from tests.harness.markers import Source
from tests.harness.toolchain import cached, run, tool

# Where the runner loads code.
BASE = 0x4000000


def binutil(name: str, *arguments: str | Path) -> str:
    return run(tool(f"aarch64-linux-gnu-{name}"), *arguments)


def program(name: str, *flags: str) -> Path:
    source = Source(f"arm64/{name}.c")
    command = [tool("aarch64-linux-gnu-gcc"), "-g", *flags, source, "-o", name]
    return cached(f"arm64-{name}", [source], command, lambda folder: run(*command, cwd=folder)) / name


def assembled(folder: Path, text: str) -> bytes:
    source, linked = folder / "code.s", folder / "code"
    source.write_text(text.replace(";", "\n") + "\n")
    binutil("gcc", "-nostdlib", "-static", f"-Wl,-Ttext={BASE:#x},-e{BASE:#x}", source, "-o", linked)
    binutil("objcopy", "-Obinary", "-j.text", linked, folder / "text")
    return (folder / "text").read_bytes()


def emulate(path: Path, text: str = "", vector_bytes: int = 32) -> list[str]:
    command = [tool("qemu-aarch64"), "-cpu", f"max,sve-default-vector-length={vector_bytes}", path]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout.splitlines()
