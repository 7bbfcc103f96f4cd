"""The server works whatever it inherits from the user's shell, and the program inherits that unchanged."""

import json
import os
import subprocess

import pytest

from scripts import vscode_schema
from tests.harness.client import SERVER, TIMEOUT
from tests.harness.markers import Source
from tests.harness.processes import Family
from tests.harness.toolchain import PYTHON, run

CORE, SIMPLE, REPORT = Source("core/core.cpp"), Source("core/simple.py"), Source("launch/report.py")


def test_pythons_variables_reach_the_program_and_no_debugger(new_debug, core):
    names = "DEVMODE INSPECT OPTIMIZE SAFEPATH WARNDEFAULTENCODING"
    variables = {f"PYTHON{name}": "1" for name in names.split()}
    variables |= {"PYTHONWARNINGS": "error", "PYTHONIOENCODING": "utf-16"}
    debug = new_debug(env=variables)
    debug.run_to(CORE.at("compute_sum"), SIMPLE, path=core)

    assert debug.locals()["doubled"] == "40"
    assert debug.evaluate("__import__('sys').warnoptions", "main") == "['default', 'error']"
    assert debug.finish() == 0


@pytest.mark.backend("gdb")
def test_accents_in_an_ascii_locale(new_debug, tmp_path):
    (folder := tmp_path / "földer").mkdir()
    (folder / "é.env").write_text("STORY_FILE=café\n")
    debug = new_debug(env={"LC_ALL": "C", "PYTHONUTF8": "0"})

    debug.launch(REPORT, "日本", cwd=folder, envFile="é.env", env={"STORY_ENV": "ñ"})

    assert debug.wait_exit() == 3
    facts = json.loads(debug.output())
    # The program is still in its ASCII locale, where other bytes are escaped.
    seen = [facts["argv"][1], facts["cwd"], facts["env"]["STORY_FILE"], facts["env"]["STORY_ENV"]]
    assert [text.encode("ascii", "surrogateescape").decode() for text in seen] == [
        "日本",
        str(folder),
        "café",
        "ñ",
    ]


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_run_with_closed_standard_descriptors(closing, tmp_path):
    code = (
        "import sys\nclosed = [it is None for it in (sys.stdin, sys.stdout, sys.stderr)]\n"
        "def report(): sys.exit(64 + sum(flag << at for at, flag in enumerate(closed)))\nreport()\n"
    )
    (script := tmp_path / "closed.py").write_text(code)
    family = Family()

    def status(*command):
        line = ["sh", "-c", f'exec "$@" {closing}', "sh", *command, script]
        environment = os.environ | family.environment
        return subprocess.run(line, env=environment, stdin=subprocess.DEVNULL, timeout=TIMEOUT).returncode

    try:
        assert status(*SERVER, "run", "--python", PYTHON, "-b", "report") == status(PYTHON) > 64
    finally:
        assert family.end(timeout=10) == []


@pytest.mark.parametrize("closing", ["<&-", "<&- >&- 2>&-"])
def test_a_server_without_input_ends(closing):
    done = subprocess.run(["sh", "-c", f'exec "$@" {closing}', "sh", *SERVER], timeout=TIMEOUT)

    assert done.returncode == 0


def test_the_server_and_the_extension_have_one_version():
    version = json.loads(vscode_schema.MANIFEST.read_text())["version"]

    assert run(*SERVER, "--version") == f"dap-proxy {version}\n"
