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
from tests.harness.markers import Place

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
def walk(project, environment, packages, tmp_path):
    """Steps from Python into C++ and back, and returns the interpreter that the program ran on."""

    def run(name, init):
        if not (packages / "dap-proxy").exists():
            (packages / "dap-proxy").symlink_to(toolchain.ROOT)
        (tmp_path / "init.lua").write_text(init)
        story = [Path(__file__).with_name("neovim.lua"), str(project.call.line), name]
        command = [installed("nvim", "bin/nvim"), "--headless", "-u", tmp_path / "init.lua", "-l", *story]
        done = subprocess.run(
            command, cwd=project.folder, env=environment, stdout=subprocess.PIPE, check=True
        )
        seen = json.loads(done.stdout)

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
