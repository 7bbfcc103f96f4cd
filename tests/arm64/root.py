"""The guest's files: Debian's arm64 packages, wheels and interpreters, unpacked into a folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import tomllib

from tests.harness.toolchain import BUILD, ROOT, run

WORK = BUILD.resolve() / "arm64"
SYSTEM, VENV = WORK / "root", WORK / "venv"
_PACKAGES = (
    *("base-files", "bash", "dash", "coreutils", "grep", "sed", "mawk", "findutils", "util-linux", "mount"),
    *("procps", "libc-bin", "busybox-static", "bubblewrap", "iproute2", "git", "xz-utils"),
    *("gdb", "lldb-19", "python3", "python3-dev", "python3-venv", "g++", "gfortran", "clang-19", "swig"),
    *("libc++-19-dev", "libc++abi-19-dev", "libeigen3-dev", "libboost-python-dev", "rustc", "make", "cmake"),
    *("mpich", "pypy3"),
)
_KERNEL_SOURCE = "linux-source-6.12"
# The names under which the tests know them, and conda-forge's.
_INTERPRETERS = {f"3.{minor}": f"python=3.{minor}" for minor in range(10, 16)}
_INTERPRETERS |= {"free-threaded": "python-freethreading=3.14", "3.9": "python=3.9"}


def _once(folder: Path, fill: Callable[[Path], object]) -> Path:
    if not (done := folder / ".done").exists():
        print(f"Making {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        done.touch()
    return folder


def _apt(*command: str) -> str:
    """With a state of its own, so the machine's packages stay as they are."""
    state = WORK / "apt"
    settings = {"APT::Architecture": "arm64", "APT::Architectures::": "arm64", "Debug::NoLocking": "1"}
    settings |= {"Dir::State::Lists": state / "lists", "Dir::State::status": "/dev/null", "Dir::Cache": state}
    options = [f"-o{name}={value}" for name, value in settings.items()]

    def update(folder: Path) -> None:
        for name in ("lists", "archives"):
            (folder / name / "partial").mkdir(parents=True)
        run("apt-get", *options, "update")

    return run(command[0], *options, *command[1:], cwd=_once(state, update) / "archives")


def _unpack(folder: Path) -> None:
    for package in (WORK / "apt/archives").glob("*.deb"):
        script = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink --no-same-owner -C "$1"'
        run("sh", "-c", script, package, folder)
        package.unlink()


def _fill_system(folder: Path) -> None:
    for name in ("bin", "sbin", "lib"):
        (folder / "usr" / name).mkdir(parents=True)
        (folder / name).symlink_to(f"usr/{name}")
    _apt("apt-get", "install", "-y", "--download-only", "--no-install-recommends", *_PACKAGES)
    _unpack(folder)
    # The packages' own scripts would have done these.
    for name, target in {"awk": "mawk", "cc": "gcc", "c++": "g++"}.items():
        (folder / "usr/bin" / name).symlink_to(target)
    (folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    (folder / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    (folder / "etc/hosts").write_text("127.0.0.1 localhost\n")
    _compile(folder / "usr/lib/python3.11", folder / "usr/share/gdb", f"-s{folder}", "-p/")


def _compile(*arguments: Path | str) -> None:
    """Bytecode is the same on every processor, and takes minutes to make under emulation."""
    python = BUILD / "pythons/3.11/bin/python3"
    subprocess.run([python, "-m", "compileall", "-qq", r"-x/tests?/", *arguments], check=False)


def _install(folder: Path, *wanted: str, without_dependencies: str = "") -> Path:
    """Makes a virtual environment on Debian's Python, and gives its folder of packages."""
    packages = folder / "lib/python3.11/site-packages"
    options = [f"--platform=manylinux{each}_aarch64" for each in ("_2_34", "_2_28", "_2_27", "2014")]
    options += ["--python-version=3.11", "--only-binary=:all:", "--no-compile", f"--target={packages}"]
    run(sys.executable, "-m", "pip", "install", *options, *wanted)
    if without_dependencies:
        run(sys.executable, "-m", "pip", "install", *options, "--no-deps", without_dependencies)
    (folder / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")
    (folder / "bin").mkdir()
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to("/usr/bin/python3")
    _compile(packages)
    return packages


def _fill_venv(folder: Path) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = ["pip", *project["dependencies"], *project["optional-dependencies"]["test"]]
    packages = _install(folder, *(it for it in wanted if "x86_64" not in it))
    run(sys.executable, "-m", "pip", "install", "--no-deps", f"--target={packages}", "--editable", ROOT)


def _fill_interpreters(folder: Path) -> None:
    """The tests of an interpreter that cannot be had fail, and say that it is missing."""
    for name, spec in _INTERPRETERS.items() if shutil.which("micromamba") else ():
        options = ["--platform=linux-aarch64", "--override-channels", "--channel=conda-forge"]
        command = ["micromamba", "create", "--quiet", "--yes", f"--prefix={folder / name}", *options, spec]
        if subprocess.run(command, capture_output=True).returncode:
            print(f"conda-forge has no {spec} for arm64.")
    (folder / "pypy/bin").mkdir(parents=True)
    (folder / "pypy/bin/python3").symlink_to("/usr/bin/pypy3")


def _build_kernel(folder: Path) -> None:
    _apt("apt-get", "download", _KERNEL_SOURCE)
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        _unpack(Path(name))
        run("tar", "-xf", f"usr/src/{_KERNEL_SOURCE}.tar.xz", cwd=Path(name))
        source = Path(name, _KERNEL_SOURCE)
        make = ["make", "-C", source, f"-j{os.cpu_count()}", "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]
        run(*make, "allnoconfig", f"KCONFIG_ALLCONFIG={Path(__file__).with_name('64k.config')}")
        run(*make, "Image")
        (folder / "boot").mkdir()
        shutil.copy(source / "arch/arm64/boot/Image", folder / "boot/vmlinuz-64k")


def kernel(flavour: str) -> Path:
    """The folder of the newest kernel whose package's name ends in the flavour, or of our own "64k"."""

    def fill(folder: Path) -> None:
        names = _apt("apt-cache", "search", "--names-only", rf"^linux-image-[0-9][^-]*(-[0-9]+)?-{flavour}$")
        newest = run("sh", "-c", 'echo "$0" | cut -d" " -f1 | sort -V | tail -1', names).strip()
        assert newest, f"apt offers no kernel of the flavour {flavour}"
        _apt("apt-get", "download", newest)
        _unpack(folder)

    return _once(WORK / f"linux-{flavour}", _build_kernel if flavour == "64k" else fill)


def _fill_frameworks(folder: Path) -> None:
    """Newer PyTorch for arm64 needs gigabytes of CUDA. pip would add x86-64's dependencies to this one."""
    for_torch = ("filelock", "fsspec", "jinja2", "networkx", "setuptools", "sympy", "typing-extensions")
    _install(folder, "apache-tvm", "numpy", *for_torch, without_dependencies="torch==2.9.1")


def prepare(with_frameworks: bool) -> None:
    _once(SYSTEM, _fill_system)
    # The checkout may have moved, or share its .build with another.
    for link in _once(VENV, _fill_venv).glob("lib/*/site-packages/*dap_proxy*.pth"):
        link.write_text(str(ROOT))
    _once(WORK / "pythons", _fill_interpreters)
    if with_frameworks:
        _once(WORK / "frameworks", _fill_frameworks)
        _once(WORK / "numba", lambda at: _install(at, "numba"))
