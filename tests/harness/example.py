"""examples/callback as a user's project: the sources and the built module in one folder."""

import shutil
from pathlib import Path

from tests.harness import toolchain
from tests.harness.markers import Place

EXAMPLE = toolchain.ROOT / "examples/callback"


class Project:
    """The module records its source as /build/integrate.cpp, so the server has to find it here."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True)
        for file in (EXAMPLE / "main.py", EXAMPLE / "integrate.cpp"):
            shutil.copy(file, folder)
        self.build_for(toolchain.PYTHON)
        self.script = folder / "main.py"
        self.call = self._place("main.py", "integrate.midpoint(")
        self.callback = self._place("main.py", "return x * x")
        self.entry = self._place("integrate.cpp", "double middle =")
        self.height = self._place("integrate.cpp", "double height =")

    def build_for(self, python: Path) -> None:
        flags = [f"-ffile-prefix-map={EXAMPLE}=/build"]
        built = toolchain.pybind11_extension(
            "integrate", EXAMPLE / "integrate.cpp", python=python, flags=flags
        )
        shutil.copy(built / "integrate.so", self.folder)

    def _place(self, name: str, text: str) -> Place:
        lines = (self.folder / name).read_text().split("\n")
        [line] = [number for number, line in enumerate(lines, start=1) if text in line]
        return Place(self.folder / name, line)
