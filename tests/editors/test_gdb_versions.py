"""One session on each version of gdb, which --record keeps, and the golden stacks."""

import signal
import tempfile
from pathlib import Path

import pytest

from tests.editors.conftest import installed
from tests.harness import recordings, toolchain

pytestmark = [pytest.mark.editors, pytest.mark.backend("gdb")]


@pytest.mark.parametrize("package", ["gdb-12", "system", "gdb-18"])
def test_a_breakpoint_a_watch_an_error_and_a_crash(debug, project, package, record, tmp_path):
    gdb = Path(toolchain.tool("gdb")) if package == "system" else installed(package, "bin/gdb")
    code = "import ctypes, main; main.main(); ctypes.string_at(0)"
    debug.run_to(project.entry, code=code, cwd=project.folder, miDebuggerPath=gdb)
    client = debug.client

    assert debug.evaluate('"é\\"\\\\"') == '"é\\"\\\\"'
    wrong = {"expression": "missing", "frameId": debug.frame().id, "context": "watch"}
    assert "missing" in client.refusal("evaluate", wrong)
    scope = debug.scopes()["Locals"]["variablesReference"]
    watch = client.request("dataBreakpointInfo", {"variablesReference": scope, "name": "middle"})
    client.request("setDataBreakpoints", {"breakpoints": [{"dataId": watch["dataId"]}]})
    assert debug.resume().reason == "data breakpoint"
    assert debug.locals()["middle"] == "1.5"
    client.request("setDataBreakpoints", {"breakpoints": []})
    assert debug.resume().reason == "exception"
    assert debug.finish() == 128 + signal.SIGSEGV

    version = toolchain.run(gdb, "--version").split("\n")[0].split()[-1].split(".")[0]
    lines = recordings.conversation(client.files["server log"], "gdb")
    text = "".join(f"{direction} {line}\n" for direction, line in lines)
    folders = {"WORKSPACE": project.folder, "TMP": tmp_path, "TMPDIR": Path(tempfile.gettempdir())} | (
        {} if package == "system" else {"GDB": gdb.parents[1]}
    )
    record(f"gdb/{version}.mi", recordings.portable(text, folders))


def test_golden_stacks(debug, project, record):
    for name, text in recordings.golden_stacks(debug, project).items():
        assert f"main {project.call}" in text
        record(f"stacks/{name}", text)
