"""Packages from their source distributions, and the lines that their own tests execute."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import attrs

from dap_proxy.symbols import cython
from tests.harness import toolchain
from tests.harness.markers import Place
from tests.harness.toolchain import run

_TOOLS = ["pytest", "coverage", "setuptools>=77", "setuptools_scm", "cppy", "cython"]


@attrs.frozen
class Package:
    version: str
    # A pattern for the files that its tests need, from the top of its sources.
    tests: str


PACKAGES = {
    "msgpack": Package("1.2.4", "test/test_*.py"),
    "ujson": Package("6.1.0", "tests/test_ujson.py"),
    "kiwisolver": Package("1.5.1", "py/tests/test_*.py"),
    "bitarray": Package("3.13.0", "bitarray/test_bitarray.py"),
    "lru-dict": Package("1.4.1", "test/test_*.py"),
    "simplejson": Package("4.3.0", "simplejson/tests/test_[ds]*.py"),
}


def python_with(*requirements: str) -> Path:
    """The interpreter of a venv that is made on first use."""

    def install(folder: Path) -> None:
        run(toolchain.PYTHON, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", "--upgrade", *requirements)

    return toolchain.cached(f"venv-{requirements[0]}", [], requirements, install) / "bin/python"


@attrs.frozen
class Build:
    """A source tree, what `pip install .` has made of it, and a copy of its tests outside both."""

    folder: Path

    @property
    def source(self) -> Path:
        return self.folder / "source"

    @property
    def site(self) -> Path:
        return self.folder / "site-packages"

    @property
    def tests(self) -> Path:
        return self.folder / "tests"

    @property
    def pytest_arguments(self) -> list[str]:
        return ["-q", "-p", "no:cacheprovider", "-c", os.devnull, f"--rootdir={self.tests}", str(self.tests)]


def tools() -> Path:
    return python_with(*_TOOLS)


def build(name: str, flags: str) -> Build:
    package, pip = PACKAGES[name], [tools(), "-m", "pip"]
    options = ["--no-deps", "--no-build-isolation"]

    def download(folder: Path) -> None:
        run(*pip, "download", *options, f"--no-binary={name}", f"{name}=={package.version}", cwd=folder)

    def install(folder: Path) -> None:
        made = Build(folder)
        (archive,) = toolchain.cached(f"{name}-sdist", [], package.version, download).glob("*.tar.gz")
        for each in (made.source, made.tests):
            each.mkdir()
        run("tar", "--extract", "--strip-components=1", "--file", archive, cwd=made.source)
        env = {"CFLAGS": flags, "CXXFLAGS": flags, "LDFLAGS": flags, "UJSON_BUILD_NO_STRIP": "1"}
        run(*pip, "install", *options, "--target", made.site, ".", cwd=made.source, env=env)
        for file in made.source.glob(package.tests):
            shutil.copy(file, made.tests)

    return Build(toolchain.cached(name, [], [attrs.astuple(package), flags], install))


def _native_lines(counted: Build) -> set[tuple[Path, int]]:
    """By gcov's count. Lines that Cython has generated count for the statements that they start."""
    found = set()
    for data in counted.source.rglob("*.gcda"):
        for file in json.loads(run("gcov", "--json-format", "--stdout", data, cwd=counted.source))["files"]:
            path = (counted.source / file["file"]).resolve()
            lines = {line["line_number"] for line in file["lines"] if line["count"]}
            text = path.read_text(errors="replace").split("\n") if lines else [""]
            if text[0].startswith(cython.HEADER):
                block_at = cython.CythonMap(text).block_at
                starts = [block for line in lines if (block := block_at(line)).start == line]
                found |= {(counted.source / it.file, it.line) for it in starts if it.is_statement}
            else:
                found |= {(path, line) for line in lines}
        data.unlink()
    return found


def _python_lines(counted: Build) -> set[tuple[Path, int]]:
    """By coverage.py's count, in the files of the source tree that the installed ones were copied from."""
    run(tools(), "-m", "coverage", "json", "--ignore-errors", "-o", "counts.json", cwd=counted.folder)
    found = set()
    for name, counts in json.loads((counted.folder / "counts.json").read_text())["files"].items():
        if (path := counted.folder / name).is_relative_to(counted.site):
            copies = counted.source.rglob(str(path.relative_to(counted.site)))
            for copy in (it for it in copies if "build" not in it.relative_to(counted.source).parts):
                found |= {(copy, line) for line in counts["executed_lines"]}
    return found


def executed_lines(name: str, debugged: Build) -> list[Place]:
    """The lines that two runs of the tests both execute, since some tests draw random input."""
    counted, runs = build(name, "-O0 --coverage"), []
    command = [tools(), "-m", "coverage", "run", "-m", "pytest", *counted.pytest_arguments]
    for _ in range(2):
        # A test that fails has run its lines too.
        env = {**os.environ, "PYTHONPATH": str(counted.site)}
        subprocess.run(command, cwd=counted.folder, env=env, capture_output=True, check=False)
        runs.append(_native_lines(counted) | _python_lines(counted))
    own = [(path, line) for path, line in sorted(runs[0] & runs[1]) if path.is_relative_to(counted.source)]
    places = (Place(debugged.source / path.relative_to(counted.source), line) for path, line in own)
    return [place for place in places if place.path.is_file()]


def reaches(debugged: Build, place: Place) -> bool:
    """Whether the tests run an address that readelf gives for a statement of the line, with no debugger."""
    if place.path.suffix in cython.SUFFIXES:
        return True
    statement = re.compile(rf"(?m)^{re.escape(place.path.name)} +{place.line} +0x(\w+) .* x$")
    with tempfile.TemporaryDirectory() as folder:
        site = shutil.copytree(debugged.site, Path(folder, "site"))
        for library in site.rglob("*.so"):
            code = bytearray(library.read_bytes())
            # GNU ld puts code at the offset in the file that is its address.
            for address in statement.findall(run("readelf", "--wide", "--debug-dump=decodedline", library)):
                code[int(address, 16)] = 0xCC
            library.write_bytes(code)
        command, env = [tools(), "-m", "pytest", *debugged.pytest_arguments], {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, check=False)
    return done.returncode == -signal.SIGTRAP
