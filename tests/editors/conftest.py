"""A project, an environment and a recorder for the tests in real editors."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.harness import recordings, toolchain
from tests.harness.example import Project
from tests.harness.processes import Family


def installed(package: str, path: str) -> Path:
    found = toolchain.BUILD / "editors" / package / path
    assert found.exists(), f"{found} is missing: run scripts/setup --editors"
    return found


def documented(language: str, containing: str = "") -> str:
    """The manual's block of code in this language."""
    manual = (toolchain.ROOT / "docs/editors.md").read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)
    [block] = [block for block in blocks if containing in block]
    return block


@pytest.fixture
def project(tmp_path: Path) -> Project:
    project = Project(tmp_path / "callback")
    toolchain.run(sys.executable, "-m", "venv", "--without-pip", project.folder / ".venv")
    return project


@pytest.fixture
def log(tmp_path: Path) -> Path:
    return tmp_path / "log.txt"


@pytest.fixture
def environment(tmp_path: Path, log: Path) -> Iterator[dict[str, str]]:
    """An empty home, and a dap-proxy on the PATH that writes `log`. Nothing started in it may be left."""
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    server = home / "bin/dap-proxy"
    server.write_text(
        f"#!/bin/sh\nexec {shlex.join([sys.executable, '-m', 'dap_proxy', '--log', str(log)])}\n"
    )
    server.chmod(0o755)
    family = Family()
    path = os.pathsep.join([str(home / "bin"), "/usr/bin", "/bin"])
    yield {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "SHELL": "/bin/bash", **family.environment}
    assert family.end(timeout=10) == []


@pytest.fixture
def default_backend(backend: str, environment: dict[str, str], log: Path) -> Iterator[str]:
    """Each backend in turn, for a launch that names none: lldb gets a PATH without gdb."""
    if backend == "lldb":
        home = Path(environment["HOME"])
        for program in Path("/usr/bin").iterdir():
            if not program.name.startswith(("gdb", "dap-proxy")):
                (home / "bin" / program.name).symlink_to(program)
        environment["PATH"] = str(home / "bin")
        # VS Code takes its environment from a login shell.
        (home / ".bash_profile").write_text('PATH="$HOME/bin"\n')
    yield backend
    assert recordings.conversation(log, backend), f"the session did not use {backend}"


@pytest.fixture
def activated(environment: dict[str, str], project: Project) -> dict[str, str]:
    return environment | {"PATH": f"{project.folder}/.venv/bin:{environment['PATH']}"}


@pytest.fixture
def record(pytestconfig: pytest.Config) -> Callable[[str, str], None]:
    """Writes a file of protocol-fixtures/, under --record."""

    def write(name: str, text: str) -> None:
        if pytestconfig.getoption("record"):
            (recordings.FIXTURES / name).write_text(text)

    return write


@pytest.fixture
def record_editor(record: Callable[[str, str], None], log: Path, project: Project) -> Callable[[str], None]:
    return lambda name: record(f"editors/{name}.jsonl", recordings.editor_recording(log, project.folder))
