"""An editor whose files are elsewhere than the program's, and the schema that VS Code shows."""

import subprocess
import sys
from pathlib import Path

import pytest

from scripts import vscode_schema
from tests.harness.example import Project
from tests.harness.markers import Place


@pytest.mark.backend("gdb")
@pytest.mark.parametrize(
    ("path_format", "root", "sent", "shown"),
    [
        ("path", "/home/me/my project/", "/home/me/my project/", "/home/me/my project/"),
        ("path", "C:\\Work\\é", "c:\\work\\é\\", "C:\\Work\\é\\"),
        ("uri", "C:\\Work\\é", "file:///c%3A/Work/%C3%A9/", "file:///c:/Work/%C3%A9/"),
    ],
    ids=["posix", "windows", "windows-uri"],
)
def test_path_mappings_apply_both_ways_in_both_languages(debug, tmp_path, path_format, root, sent, shown):
    project = Project(tmp_path / "real")
    (tmp_path / "link").symlink_to(project.folder)
    mappings = [
        {"localRoot": root[: 1 if root[0] == "/" else 3], "remoteRoot": str(tmp_path)},
        {"localRoot": root, "remoteRoot": str(tmp_path / "link")},
    ]
    debug.initialize(pathFormat=path_format)
    seq = debug.client.send("launch", debug.configuration(f"{root}/main.py", pathMappings=mappings))
    debug.client.wait_event("initialized")
    for place in (project.height, project.callback):
        wanted = {"source": {"path": sent + place.path.name}, "breakpoints": [{"line": place.line}]}
        debug.client.request("setBreakpoints", wanted)
    debug.configure()
    debug.client.result(seq)

    assert debug.wait_stop().frame.name == "integrate::midpoint"
    assert debug.resume().frame.name == "parabola"
    paths = [frame.raw["source"]["path"] for frame in debug.frames() if not frame.subtle]
    assert paths == [shown + name for name in ("main.py", "integrate.cpp", "main.py", "main.py")]
    assert debug.finish() == 0


def test_the_extension_has_the_current_launch_keys():
    is_current = vscode_schema.MANIFEST.read_text() == vscode_schema.current_manifest()
    assert is_current, "run .venv/bin/python scripts/vscode_schema.py"


@pytest.mark.backend("gdb")
def test_a_dot_as_remote_root_is_the_folder_of_an_attached_program(debug, tmp_path):
    (tmp_path / "waits.py").write_text("print(flush=True)\ninput()\nprint('woken')\n")
    place = Place(Path("/editor/waits.py"), 3)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "waits.py"], cwd=tmp_path, **pipes) as program:
        program.stdout.readline()
        keys = {"processId": program.pid, "pathMappings": [{"localRoot": "/editor", "remoteRoot": "."}]}
        debug.start("attach", debug.configuration(**keys), [place])
        try:
            program.stdin.write(b"\n")
            assert debug.wait_stop().frame.place == place
        finally:
            debug.client.request("disconnect")
        assert program.stdout.read() == b"woken\n"
