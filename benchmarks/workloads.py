"""The programs that the rows debug, and the places in them."""

import hashlib
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

import pybind11

from benchmarks.outcomes import Cannot
from benchmarks.sessions import Place, Program
from benchmarks.tools import first_line, package_version, python_version

PROGRAMS = Path(__file__).resolve().parent / "programs"
BUILD = PROGRAMS.parents[1] / ".build" / "benchmarks"

TORCH_RAND = Place(function="torch::autograd::THPVariable_rand")


def at(file: str, marker: str, condition: str = "") -> Place:
    lines = (PROGRAMS / file).read_text().splitlines()
    (line,) = (number for number, text in enumerate(lines, 1) if text.endswith(f" @{marker}"))
    return Place(PROGRAMS / file, line, condition=condition)


def _folder_for(*inputs: str) -> Path:
    folder = BUILD / hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _compile(source: Path, library: Path, *flags: str) -> None:
    if not library.exists():
        partial = library.with_suffix(".partial")
        command = ["g++", "-std=c++17", "-g", "-O0", "-shared", "-fPIC", *flags]
        subprocess.run([*command, source, "-o", partial], check=True)
        partial.rename(library)


def small(options: Namespace, script: str, *arguments: object) -> Program:
    """A script that can import the small pybind11 module."""
    if not python_version(options.python):
        raise Cannot(f"{options.python} does not run: give --python")
    headers = first_line(options.python, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
    source = PROGRAMS / "small.cpp"
    folder = _folder_for(str(source), source.read_text(), headers, pybind11.__version__)
    _compile(
        source, folder / "small.so", "-fvisibility=hidden", f"-I{headers}", f"-I{pybind11.get_include()}"
    )
    return Program(options.python, PROGRAMS / script, arguments, {"PYTHONPATH": str(folder)})


def many_functions(options: Namespace, count: int) -> tuple[Program, list[Place]]:
    """A program and `count` lines in it, half in each language. It reaches only the last, which is C++."""
    numbers = range(max(count // 2, 1))
    native = "".join(f'extern "C" int f{n}(int value) {{\n    return value + {n};\n}}\n' for n in numbers)
    python = "".join(f"def f{n}(value):\n    return value + {n}\n\n" for n in numbers)
    python += f"import ctypes, sys\nctypes.CDLL(sys.argv[1]).f{numbers[-1]}(1)\n"
    folder = _folder_for(native, python)
    script, source, library = folder / "many.py", folder / "many.cpp", folder / "many.so"
    if not library.exists():
        script.write_text(python)
        source.write_text(native)
        _compile(source, library)
    places = [Place(path, 3 * n + 2) for path in (script, source) for n in numbers]
    return Program(options.python, script, [library]), places


def many_libraries(count: int) -> Path:
    """A folder with the libraries 0.so, 1.so and so on, which have no debug information."""
    text = 'extern "C" int one() { return 1; }\n'
    folder = _folder_for(text)
    (folder / "one.cpp").write_text(text)
    _compile(folder / "one.cpp", folder / "one.so", "-g0")
    for number in range(count):
        shutil.copy(folder / "one.so", folder / f"{number}.so")
    return folder


def torch(options: Namespace, script: str, *arguments: object) -> Program:
    if not package_version(options.frameworks_python, "torch"):
        raise Cannot("no PyTorch: give --frameworks-python, or run scripts/setup --frameworks")
    return Program(options.frameworks_python, PROGRAMS / script, arguments)


def tvm(options: Namespace, *arguments: object) -> Program:
    if not (options.tvm and options.tvm_python):
        raise Cannot("no Debug build of TVM: give --tvm and --tvm-python")
    libraries = options.tvm / "build" / "lib"
    if not (libraries / "libtvm_compiler.so").exists():
        raise Cannot("the TVM folder has no build/lib/libtvm_compiler.so")
    environment = {"PYTHONPATH": str(options.tvm / "python"), "TVM_LIBRARY_PATH": str(libraries)}
    return Program(options.tvm_python, PROGRAMS / "tvm_codegen.py", arguments, environment)
