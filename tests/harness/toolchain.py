"""Interpreters, compilers, and native modules built once into .build/cache.

A builder returns the folder that holds what it built, ready for PYTHONPATH. A missing tool fails the test.
"""

import fcntl
import functools
import hashlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DAP_TEST_BUILD", ROOT / ".build"))
VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
# The interpreter that the tests debug, unless they name one.
PYTHON = Path(os.environ.get("DAP_TEST_PYTHON", sys.executable))
IS_ARM = os.uname().machine == "aarch64"

File = os.PathLike[str]


def _existing(path: Path, remedy: str = "scripts/setup") -> Path:
    assert path.exists(), f"{path} is missing: run {remedy}"
    return path


def interpreter(name: str) -> Path:
    """One of `VERSIONS`, "debian", "free-threaded", or one of the unsupported "3.9" and "pypy"."""
    return _existing(
        Path("/usr/bin/python3") if name == "debian" else BUILD / "pythons" / name / "bin/python3"
    )


def frameworks_python() -> Path:
    return _existing(BUILD / "frameworks/bin/python", "scripts/setup --frameworks")


@functools.cache
def tool(name: str) -> str:
    """The path of a program, also under a versioned name such as clang++-19."""
    for candidate in (name, *(f"{name}-{version}" for version in range(30, 13, -1))):
        if found := shutil.which(candidate):
            return found
    raise AssertionError(f"{name} is not installed: run scripts/setup")


def run(*command: str | File, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """The standard output of a command that must succeed."""
    words = [os.fspath(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    assert done.returncode == 0, f"{' '.join(words)} exited with {done.returncode}:\n{done.stderr[-4000:]}"
    return done.stdout


def undebugged(program: File, *args: str, path: Sequence[Path] = (), python: Path = PYTHON) -> str:
    """What the program prints without a debugger."""
    return run(python, program, *args, env={"PYTHONPATH": os.pathsep.join(map(str, path))})


@functools.cache
def python_include(python: Path = PYTHON) -> str:
    return run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").strip()


def cached(name: str, sources: Sequence[File], settings: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled, once for these sources, the headers beside them, and `settings`."""
    files = {Path(source) for source in sources}
    files |= {header for file in files for header in file.parent.glob("*.h")}
    digest = hashlib.sha256(json.dumps(settings, default=os.fspath).encode())
    for file in sorted(files):
        digest.update(bytes(file) + b"\0" + file.read_bytes())
    folder = BUILD / "cache" / f"{name}-{digest.hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            (folder / ".built").touch()
        elif any(file.stat().st_mtime > (folder / ".built").stat().st_mtime for file in files):
            # A checkout has written the same text anew, which would make the build look outdated.
            for each in folder.rglob("*"):
                each.touch()
    return folder


@attrs.frozen
class Compiler:
    name: str = "g++"
    optimization: str = "-O0"

    @property
    def command(self) -> list[str]:
        return [tool(self.name), "-std=c++17", "-g", self.optimization, "-fPIC", "-pthread"]

    def __str__(self) -> str:
        return f"{self.name}{self.optimization}"


GCC = Compiler("g++", "-O0")
GCC_O2 = Compiler("g++", "-O2")
CLANG = Compiler("clang++", "-O0")
CLANG_O2 = Compiler("clang++", "-O2")


def _compile(name: str, sources: Sequence[File], compiler: Compiler, flags: Sequence[str | File]) -> Path:
    command = [*compiler.command, *sources, *flags, "-o", name]
    return cached(Path(name).stem, sources, command, lambda folder: run(*command, cwd=folder))


def executable(name: str, *sources: File, compiler: Compiler = GCC, flags: Sequence[str] = ()) -> Path:
    return _compile(name, sources, compiler, flags)


def library(name: str, *sources: File, compiler: Compiler = GCC, flags: Sequence[str | File] = ()) -> Path:
    """Builds libNAME.so."""
    return _compile(f"lib{name}.so", sources, compiler, ["-shared", *flags])


def extension(
    name: str,
    *sources: File,
    python: Path = PYTHON,
    compiler: Compiler = GCC,
    flags: Sequence[str | File] = (),
) -> Path:
    """Builds the C API module NAME.so."""
    return _compile(f"{name}.so", sources, compiler, ["-shared", f"-I{python_include(python)}", *flags])


def package_file(distribution: str, path: str) -> Path:
    return Path(importlib.metadata.distribution(distribution).locate_file(path))


def pybind11_extension(
    name: str, *sources: File, python: Path = PYTHON, compiler: Compiler = GCC, flags: Sequence[str] = ()
) -> Path:
    include = package_file("pybind11", "pybind11/include")
    flags = [f"-I{include}", "-fvisibility=hidden", *flags]
    return extension(name, *sources, python=python, compiler=compiler, flags=flags)


def nanobind_extension(name: str, *sources: File, python: Path = PYTHON, compiler: Compiler = GCC) -> Path:
    root = package_file("nanobind", "nanobind")
    flags = [f"-I{root}/include", f"-I{root}/ext/robin_map/include", "-fvisibility=hidden"]
    runtime_flags = ["-c", f"-I{python_include(python)}", "-fno-strict-aliasing", *flags]
    runtime = _compile("nanobind.o", [root / "src/nb_combined.cpp"], GCC, runtime_flags) / "nanobind.o"
    return extension(name, *sources, python=python, compiler=compiler, flags=[*flags, runtime])


def cythonized(source: File) -> Path:
    """A copy of the .pyx file with its generated .cpp beside it, as cythonize leaves them."""
    name = Path(source).name
    command = [PYTHON, "-m", "cython", "-3", "--cplus", name]

    def generate(folder: Path) -> None:
        shutil.copy(source, folder)
        run(*command, cwd=folder)

    return cached(f"{Path(source).stem}-cython", [source], command, generate) / name


def cython_extension(name: str, source: File, *, python: Path = PYTHON, compiler: Compiler = GCC) -> Path:
    """Breakpoints and frames are in `cythonized(source)`, not in `source`."""
    return extension(name, cythonized(source).with_suffix(".cpp"), python=python, compiler=compiler)


def swig_extension(
    name: str, interface: File, *sources: File, compiler: Compiler = GCC, options: Sequence[str] = ()
) -> list[Path]:
    """The folders of the generated NAME.py and of _NAME.so."""
    command = [tool("swig"), "-c++", "-python", *options, "-outdir", ".", "-o", f"{name}_wrap.cpp", interface]
    generated = cached(f"{name}-swig", [interface], command, lambda folder: run(*command, cwd=folder))
    flags = [f"-I{Path(interface).parent}"]
    wrapper = generated / f"{name}_wrap.cpp"
    return [generated, extension(f"_{name}", wrapper, *sources, compiler=compiler, flags=flags)]


def padding(functions: int = 100_000) -> Path:
    """An object file that makes a library huge. Its generated source stays on disk, so it is user code."""

    def generate(folder: Path) -> None:
        lines = (f"int padding_{n}(int value) {{ return value + {n}; }}\n" for n in range(functions))
        (folder / "padding.cpp").write_text("".join(lines))
        run(*CLANG.command, "-c", folder / "padding.cpp", cwd=folder)

    return cached("padding", [], [functions, CLANG.command], generate) / "padding.o"


def rust_library(name: str, source: File, optimization: str = "-O0") -> Path:
    """Builds the cdylib libNAME.so."""
    level = f"-Copt-level={optimization.removeprefix('-O')}"
    command = [
        tool("rustc"),
        "--edition=2021",
        "--crate-type=cdylib",
        f"--crate-name={name}",
        "-g",
        level,
        source,
    ]
    return cached(f"lib{name}", [source], command, lambda folder: run(*command, cwd=folder))
