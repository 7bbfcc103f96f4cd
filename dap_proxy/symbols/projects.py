"""The project that a source file belongs to: how it is built, and which libraries are its own."""

import collections
import contextlib
import os
import re
from functools import cached_property
from pathlib import Path

from dap_proxy.symbols.usercode import is_inductors

_PACKAGING = ("pyproject.toml", "setup.py")
_BUILD_FILES = (*_PACKAGING, "CMakeLists.txt", "meson.build", "Cargo.toml")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/([^/.]+)[^/]*/")
_NO_BUILDS = re.compile(r"\.|(site-packages|node_modules|CMakeFiles|__pycache__|third_party|3rdparty)$")
# The search for built libraries goes breadth first, and gives up after so many folders.
_MOST_FOLDERS = 1500

# By build system: how to get debug information, and keep it through installation.
FIXES = {
    "PyTorch": "Build PyTorch from source with DEBUG=1: DEBUG=1 pip install --no-build-isolation -e .",
    "Inductor": "Set TORCHINDUCTOR_DEBUG_SYMBOL=1 in the program's environment.",
    "TVM": "Build TVM from source with cmake -DCMAKE_BUILD_TYPE=Debug, and point TVM_LIBRARY_PATH at it.",
    "scikit-build-core": "Rebuild with: pip install . -Ccmake.build-type=Debug -Cinstall.strip=false",
    "meson-python": "Rebuild with: pip install . -Csetup-args=-Dbuildtype=debug",
    "maturin": "Rebuild with: maturin develop (without --release and --strip)",
    "setuptools": (
        'Add "-g", "-O0" to the extension\'s extra_compile_args in setup.py, take any "-s" out of its '
        "extra_link_args, delete build/, and install again."
    ),
    "CMake": "Configure with cmake -DCMAKE_BUILD_TYPE=Debug, build again, and install without --strip.",
    "Meson": "Configure with meson setup --reconfigure -Dbuildtype=debug -Dstrip=false, and build again.",
    "Cargo": "Rebuild with: cargo build (without --release)",
    "": "Compile with -g -O0, link without -s, and do not run strip.",
}
_PACKAGES = {"torch": "PyTorch", "tvm": "TVM"}
_BACKENDS = {"scikit_build_core": "scikit-build-core", "mesonpy": "meson-python", "maturin": "maturin"}
_GENERATORS = {
    **_BACKENDS,
    "scikit-build-core": "scikit-build-core",
    "meson": "meson-python",
    "setuptools": "setuptools",
}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def installed_package(library: str) -> str | None:
    """The package in site-packages that holds a library."""
    match = _INSTALLED.search(library)
    return match[1] if match else None


def module_name(library: str) -> str:
    return os.path.basename(library).partition(".")[0]


def fix_for_library(library: str) -> str:
    """Where no source is known. A wheel records the tool that made it."""
    path = Path(library)
    if is_inductors(library):
        return FIXES["Inductor"]
    if package := next((part for part in path.parts[-3:-1] if part in _PACKAGES), None):
        return FIXES[_PACKAGES[package]]
    site = next((each for each in path.parents if each.name in ("site-packages", "dist-packages")), None)
    if site is None:
        return Project(library).fix
    for record in site.glob("*.dist-info/RECORD"):
        if f"{path.relative_to(site)}," in _read(record):
            match = re.search(r"^Generator: ([\w-]+)", _read(record.with_name("WHEEL")), re.MULTILINE)
            return FIXES[_GENERATORS.get(match[1], "") if match else ""]
    return FIXES[""]


class Project:
    def __init__(self, file: str) -> None:
        """The root is the nearest folder that pip can build, else the outermost with a build file."""
        self.root = Path(file).parent
        self._is_marked = False
        for folder in Path(file).parents:
            present = [name for name in _BUILD_FILES if os.path.isfile(folder / name)]
            if present:
                self.root, self._is_marked = folder, True
            if set(present) & set(_PACKAGING) or os.path.exists(folder / ".git"):
                break

    @cached_property
    def _build_files(self) -> dict[str, str]:
        return {name: text for name in _BUILD_FILES if (text := _read(self.root / name))}

    def _has_package(self, name: str) -> bool:
        return any(os.path.isfile(self.root / at / name / "__init__.py") for at in ("", "src", "python"))

    @cached_property
    def fix(self) -> str:
        files = self._build_files
        backend = re.search(r"build-backend\s*=\s*[\"'](\w+)", files.get("pyproject.toml", ""))
        tool, setup = backend[1] if backend else "", files.get("setup.py", "")
        in_use = {system: self._has_package(package) for package, system in _PACKAGES.items()}
        in_use |= {system: tool == name for name, system in _BACKENDS.items()}
        # A setup.py that names CMake leaves the build to it.
        in_use["CMake"] = "CMakeLists.txt" in files and (not setup or "cmake" in setup.lower())
        in_use["setuptools"] = bool(setup) or tool == "setuptools"
        in_use |= {"Meson": "meson.build" in files, "Cargo": "Cargo.toml" in files}
        return FIXES[next((system for system, is_used in in_use.items() if is_used), "")]

    def holds(self, path: str) -> bool:
        return self._is_marked and path.startswith(f"{self.root}/") and "-packages/" not in path

    def makes(self, library: str) -> bool:
        """Whether the project seems to build a library, judging by names alone."""
        text = "\n".join(self._build_files.values())
        if package := installed_package(library):
            name = re.escape(package).replace("_", "[-_]")
            return self._has_package(package) or bool(re.search(rf"\bname\s*=\s*[\"']{name}[\"']", text))
        if self.holds(library):
            return True
        name = re.escape(module_name(library).removeprefix("lib"))
        return bool(
            re.search(rf"(Extension|module|library)\s*\(\s*(name\s*=\s*)?[\"']?([\w.]+\.)?{name}\b", text)
        )

    @cached_property
    def built(self) -> dict[str, list[str]]:
        """The project's shared libraries by file name, without those in environments and hidden folders."""
        found = collections.defaultdict(list)
        folders = [str(self.root)] if self._is_marked else []
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
                for name, entry in () if entries.keys() & {"pyvenv.cfg", "conda-meta"} else entries.items():
                    if not entry.is_dir(follow_symlinks=False):
                        if ".so" in name:
                            found[name].append(entry.path)
                    elif len(folders) < _MOST_FOLDERS and not _NO_BUILDS.match(name):
                        folders.append(entry.path)
        return dict(found)
