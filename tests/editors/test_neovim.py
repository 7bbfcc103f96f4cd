"""The Lua module, in headless Neovim with real nvim-dap."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.editors import sshd
from tests.editors.conftest import documented, installed
from tests.harness import recordings, toolchain
from tests.harness.example import Project
from tests.harness.markers import Place, Source
from tests.harness.shell import read_until

pytestmark = pytest.mark.editors

CURRENT_FILE = "Python+C++: Current File"
SETUP = 'require("dap-proxy").setup({ command = { "dap-proxy" } })'


@pytest.fixture
def packages(environment):
    """The folder of Neovim's own packages, with nvim-dap in it."""
    assert os.environ.get("NVIM_DAP"), "set NVIM_DAP to the path of a checkout of nvim-dap"
    folder = Path(environment["HOME"], ".local/share/nvim/site/pack/debug/start")
    folder.mkdir(parents=True)
    (folder / "nvim-dap").symlink_to(os.path.abspath(os.environ["NVIM_DAP"]))
    return folder


@pytest.fixture
def play(project, environment, packages, tmp_path):
    """Runs neovim.lua, and returns what it has seen."""

    def run(init, *arguments):
        if not (packages / "dap-proxy").exists():
            (packages / "dap-proxy").symlink_to(toolchain.ROOT)
        (tmp_path / "init.lua").write_text(init)
        story = [Path(__file__).with_name("neovim.lua"), *map(str, arguments)]
        command = [installed("nvim", "bin/nvim"), "--headless", "-u", tmp_path / "init.lua", "-l", *story]
        done = subprocess.run(
            command, cwd=project.folder, env=environment, stdout=subprocess.PIPE, check=True
        )
        return json.loads(done.stdout)

    return run


@pytest.fixture
def walk(project, play):
    """Steps from Python into C++ and back, and returns the interpreter that the program ran on."""

    def run(name, init):
        seen = play(init, project.call.line, name)
        places = [Place(Path(stop["file"]), stop["line"]) for stop in seen["stops"]]
        assert places == [project.call, project.entry, project.height, project.call]
        assert seen["stops"][2]["stack"] == ["integrate::midpoint", "main", "<module>"]
        assert seen["stops"][2]["locals"]["middle"] == "1.5"
        assert seen["stops"][3]["locals"]["high"] == "2.0"
        assert seen["notices"] == []
        return seen.get("python")

    return run


def test_one_call_of_setup(walk, project, default_backend, record_editor):
    assert walk(CURRENT_FILE, SETUP) == str(project.folder / ".venv/bin/python")
    if default_backend == "gdb":
        record_editor("nvim-dap")


def test_an_active_venv_comes_before_the_workspaces(walk, environment, tmp_path):
    toolchain.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "active")
    environment["VIRTUAL_ENV"] = str(tmp_path / "active")

    assert walk(CURRENT_FILE, SETUP) == str(tmp_path / "active/bin/python")


def test_joining_targets_jumps_completions_and_threads(play, project, environment):
    tour = Source("editors/tour.py")
    shutil.copy(tour, project.script)
    command = [
        sys.executable,
        "-m",
        "dap_proxy",
        "run",
        "--listen",
        "0",
        "--python",
        toolchain.PYTHON,
        "main.py",
    ]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}

    with subprocess.Popen(command, cwd=project.folder, env=environment, **pipes) as waiting:
        try:
            port = int(read_until(waiting.stderr.fileno(), "\n").rpartition(":")[2])
            waiting.stdin.write(b"Ada\n")
            init = f"{SETUP}; require('dap').configurations.python[5].connect.port = {port}"
            seen = play(init, tour.at("nested").line, "Python+C++: Join", "tour")
            assert waiting.wait(30) == 130
        finally:
            waiting.kill()

    nested, entry = tour.at("nested").line, project.entry.line
    lines = [nested, entry, entry + 1, entry, nested, nested + 1, tour.at("last").line]
    assert [stop["line"] for stop in seen["stops"]] == lines
    assert seen["extras"]["completed"] == ["dap> cents", "dap> 1 + integrate.midpoint"]
    assert sorted(seen["extras"]["threads"]) == ["Doorman", "MainThread"]
    assert seen["notices"] == []


def test_the_launch_file_of_vs_code(walk, project):
    entry = {
        "name": "Shared",
        "type": "python-cpp",
        "request": "launch",
        "program": "${workspaceFolder}/main.py",
    }
    (project.folder / ".vscode").mkdir()
    (project.folder / ".vscode/launch.json").write_text(
        f'// A comment.\n{{"configurations": [{json.dumps(entry)}]}}'
    )
    walk("Shared", SETUP)


@pytest.mark.timeout(300)
def test_installed_as_a_package_with_its_own_server(walk, environment, packages):
    home = Path(environment["HOME"])
    (home / "bin/dap-proxy").unlink()
    unbuilt = shutil.ignore_patterns(".*", "node_modules", "dist", "__pycache__")
    shutil.copytree(toolchain.ROOT, home / "src/dap-proxy", ignore=unbuilt)
    # pip's settings are in the real home.
    commands = documented("sh", "pack/").replace("~", str(home))
    toolchain.run("sh", "-ec", commands)

    walk(CURRENT_FILE, 'require("dap-proxy").setup()')
    assert (packages / "dap-proxy").resolve() == home / "src/dap-proxy"


def test_on_another_machine_through_ssh(walk, project, environment, log, tmp_path):
    remote = Project(tmp_path / "remote")
    toolchain.run(sys.executable, "-m", "venv", "--without-pip", remote.folder / ".venv")
    (project.folder / "integrate.so").unlink()

    with sshd.serve(tmp_path / "sshd", environment):
        init = documented("lua", '"ssh"').replace("/srv/project", str(remote.folder))
        assert walk(CURRENT_FILE, init) == str(remote.folder / ".venv/bin/python")
    assert any(str(remote.folder) in line for _, line in recordings.conversation(log, "gdb"))
