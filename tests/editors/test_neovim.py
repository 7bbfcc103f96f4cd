"""The Lua module, in headless Neovim with real nvim-dap."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.editors.conftest import installed
from tests.harness import toolchain
from tests.harness.example import Project
from tests.harness.markers import Place

pytestmark = pytest.mark.editors


@pytest.fixture
def walk(project, environment):
    """Steps from Python into C++ and back, and returns the interpreter that the launch named."""

    def run(name, **options):
        assert os.environ.get("NVIM_DAP"), "set NVIM_DAP to the path of a checkout of nvim-dap"
        plugins = f"set rtp+={os.path.abspath(os.environ['NVIM_DAP'])},{toolchain.ROOT}"
        story = [Path(__file__).with_name("neovim.lua"), str(project.call.line), name]
        story.append(json.dumps({"command": ["dap-proxy"], **options}))
        command = [installed("nvim", "bin/nvim"), "--headless", "--clean", "--cmd", plugins, "-l", *story]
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


def test_one_call_of_setup(walk, project, record_editor):
    assert walk("Python+C++: Current File") == str(project.folder / ".venv/bin/python")
    record_editor("nvim-dap")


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
    walk("Shared")


def test_the_program_is_in_another_folder(walk, project, tmp_path):
    remote = Project(tmp_path / "remote")
    (project.folder / "integrate.so").unlink()
    keys = {
        "console": "internalConsole",
        "python": str(toolchain.PYTHON),
        "pathMappings": [{"localRoot": str(project.folder), "remoteRoot": str(remote.folder)}],
    }
    walk("Python+C++: Current File", configuration=keys)
