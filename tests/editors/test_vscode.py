"""The built VSIX, by itself and in real VS Code."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.editors.vscode import open_window
from tests.harness import recordings, toolchain
from tests.harness.markers import Place, Source
from tests.harness.polling import wait_for

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]

DEBUGPY = {
    "name": "Python: Main",
    "type": "debugpy",
    "request": "launch",
    "program": "${workspaceFolder}/main.py",
}
CPPDBG = {
    "name": "(gdb) Attach",
    "type": "cppdbg",
    "request": "attach",
    "program": "${workspaceFolder}/.venv/bin/python",
    "processId": "${command:pickProcess}",
    "MIMode": "gdb",
    "setupCommands": [{"text": "-enable-pretty-printing", "ignoreFailures": True}],
}
CODELLDB = {
    "name": "LLDB Attach",
    "type": "lldb",
    "request": "attach",
    "pid": "${command:pickMyProcess}",
    "initCommands": ["settings set target.max-children-count 77"],
    "expressions": "native",
}
PYTHONCPP = {
    "name": "Both",
    "type": "pythoncpp",
    "request": "launch",
    "pythonLaunchName": DEBUGPY["name"],
    "cppAttachName": CPPDBG["name"],
}


@pytest.fixture(scope="module")
def vsix():
    """Built once for each state of its sources, however many workers ask."""
    patterns = [
        "dap_proxy/**/*.py",
        "vscode-extension/s*/*.*",
        "vscode-extension/*.json",
        "vscode-extension/README.md",
        "vscode-extension/icon.png",
        "scripts/build-vsix",
    ]
    sources = [path for pattern in patterns for path in toolchain.ROOT.glob(pattern)]

    def build(folder):
        script = toolchain.ROOT / "scripts/build-vsix"
        toolchain.run(script, folder / "built.vsix", env={"PYTHON": str(toolchain.PYTHON)})

    return toolchain.cached("vsix", sources, None, build) / "built.vsix"


@pytest.fixture
def new_window(vsix, project, environment, log):
    return lambda *others: open_window(vsix, project.folder, environment, log, others)


def write_launch_file(project, entries):
    text = "// A comment.\n" + json.dumps({"version": "0.2.0", "configurations": entries}, indent=4)
    (project.folder / ".vscode").mkdir()
    (project.folder / ".vscode/launch.json").write_text(text)


@pytest.mark.backend("gdb")
@pytest.mark.parametrize(
    ("server", "program"), list(zip(toolchain.VERSIONS, reversed(toolchain.VERSIONS), strict=True))
)
def test_the_bundled_server_runs_anywhere_and_keeps_to_itself(vsix, new_debug, tmp_path, server, program):
    zipfile.ZipFile(vsix).extractall(tmp_path)
    bundle = tmp_path / "extension/dist/server"
    debug = new_debug(command=[toolchain.interpreter(server), "-I", "-S", bundle])
    script = Source("editors/surroundings.py")

    debug.run_to(script.at("report"), script, bundle, python=toolchain.interpreter(program))
    assert debug.evaluate("leaked + [6 * 7]") == "[42]"
    assert debug.finish() == 0
    assert debug.output() == "[]\n"
    assert list(bundle.glob("dap_proxy/session/__pycache__/*.pyc"))
    assert list(bundle.glob("debugpy/_vendored/pydevd/_pydevd_bundle/__pycache__/*.pyc"))


def test_f5_with_no_launch_file(new_window, project, default_backend, record_editor, pytestconfig):
    with new_window() as window:
        window.add_breakpoint(project.call)
        window.press("F5")
        window.stopped("main", project.call)
        window.variable("high", "2.0")
        window.make_room_for_the_stack()
        window.shoot("python")

        window.press("F11")
        window.stopped("integrate::midpoint", project.entry)
        window.variable("middle", "")
        window.press("F10")
        window.stopped("integrate::midpoint", project.height)
        window.variable("middle", "1.5")
        window.frame("main", project.call)
        assert window.stack() == ["integrate::midpoint", "main", "<module>"]
        window.shoot("native")

        window.press("F11")
        window.stopped("parabola", project.callback)
        window.variable("x", "1.5")
        window.frame("integrate::midpoint", project.height).click()
        window.variable("middle", "1.5")
        assert window.stack() == ["parabola", "integrate::midpoint", "main", "<module>"]
        window.press("Control+j")
        window.command("View: Move Editor into Group Below")
        window.see(".monaco-editor[data-uri$='main.py'] .debug-top-stack-frame-line")
        window.page.mouse.move(240, 650)
        picture = window.shoot("callback")

        # Each step waits for variables that are new on the screen, so that no recorded request comes late.
        window.frame("parabola", project.callback).click()
        window.variable("x", "1.5")
        window.press("Shift+F11")
        window.see(".debug-call-stack .monaco-list-row[data-index='0']", "integrate::midpoint")
        window.variable("middle", "1.5")
        window.press("Shift+F11")
        window.stopped("main", project.call)
        window.variable("high", "2.0")
        window.stop()
    if default_backend == "gdb" and pytestconfig.getoption("record"):
        record_editor("vscode")
        shutil.copy(picture, toolchain.ROOT / "docs/vscode.png")


def test_converted_entry_and_attach_with_the_picker(new_window, project, environment):
    write_launch_file(project, [DEBUGPY, CPPDBG])
    with new_window() as window:
        window.add_breakpoint(project.height)
        window.command("Python+C++: Convert Launch Configuration")
        window.see(".notification-list-item", "Added a Python+C++ entry for Python: Main + (gdb) Attach")
        window.shoot("converted")
        window.start("Python+C++: Main")
        window.stopped("integrate::midpoint", project.height)
        window.press("F5")
        window.ended()
        window.see(".xterm-rows", "is about 2.25")

        loop = "import main, time\nwhile True: main.main(); time.sleep(0.1)"
        command = [project.folder / ".venv/bin/python", "-c", loop]
        with subprocess.Popen(
            command, cwd=project.folder, env=environment, stdout=subprocess.DEVNULL
        ) as running:
            try:
                window.start("Python+C++...")
                window.see(".quick-input-list .monaco-list-row", "Python+C++: Attach").click()
                window.see(".quick-input-box input[placeholder='The process to attach to']")
                window.shoot("picker")
                window.choose(str(running.pid), "main.main()")
                window.stopped("integrate::midpoint", project.height)
                window.frame("main", project.call)
                window.stop()
                assert running.poll() is None
            finally:
                running.kill()


def test_converted_codelldb_pair_and_pythoncpp_entry(new_window, project, log):
    write_launch_file(
        project, [DEBUGPY | {"type": "python"}, CODELLDB, CPPDBG | {"processId": ""}, PYTHONCPP]
    )
    with new_window() as window:
        window.add_breakpoint(project.height)
        for offered, remark, name, backend, command in [
            (
                "Python: Main + LLDB Attach",
                "left out: expressions",
                "Main",
                "lldb",
                "max-children-count 77",
            ),
            ("Both", "Python+C++ entry for Both", "Both", "gdb", "-enable-pretty-printing"),
        ]:
            window.command("Python+C++: Convert Launch Configuration")
            window.see(".quick-input-box input[placeholder='The entries to convert']")
            window.shoot("offers")
            window.choose(offered, offered)
            window.see(".notification-list-item", remark)
            window.shoot(f"converted-{backend}")
            window.start(f"Python+C++: {name}")
            window.stopped("integrate::midpoint", project.height)
            window.frame("main", project.call)
            window.variable("middle", "1.5")
            window.stop()
            assert any(command in line for _, line in recordings.conversation(log, backend))


def test_the_selected_interpreter_then_the_workspaces_then_python3(
    new_window, project, environment, tmp_path
):
    selected, selection = tmp_path / "selected", project.folder / "selection.txt"
    toolchain.run(sys.executable, "-m", "venv", "--without-pip", selected)
    project.script.write_text("import sys\n\nprefix = sys.prefix\nprint(prefix)\n")
    place = Place(project.script, 4)

    with new_window(Path(__file__).with_name("python_extension")) as window:

        def runs_in(prefix):
            window.press("F5")
            window.stopped("<module>", place)
            window.variable("prefix", f"'{prefix}'")
            window.stop()

        window.add_breakpoint(place)
        selection.write_text(str(selected / "bin/python"))
        runs_in(selected)
        selection.unlink()
        runs_in(project.folder / ".venv")
        shutil.rmtree(project.folder / ".venv")
        runs_in("/usr")

    # The browser has an extension host too. This is the log of the one that SSH, WSL and containers use.
    [remote] = Path(environment["HOME"]).glob("data/logs/*/exthost*/remoteexthost.log")
    assert "dap-proxy.python-cpp" in remote.read_text()


def test_breakpoints_in_each_language_their_reasons_and_the_snippets(new_window, project):
    places = [Place(project.folder / f"unbuilt.{suffix}", 2) for suffix in ("c", "cu", "pyx", "rs")]
    for place in places:
        place.path.write_text("one\ntwo\n")
    write_launch_file(project, [DEBUGPY | {"type": "python-cpp"}])

    with new_window() as window:
        for place in [project.call, *places]:
            window.add_breakpoint(place)
        window.press("F5")
        window.stopped("main", project.call)
        for title in ("Variables", "Watch", "Call Stack"):
            window.see(".debug-viewlet .pane-header.expanded .title", title).click()
        for place in places:
            window.page.mouse.move(900, 400)
            window.see(".debug-breakpoints .monaco-list-row .name", place.path.name).hover()
            window.see(".monaco-hover", f"built from {place.path.name}")
        window.shoot("unbound")
        window.stop()

        window.command("Debug: Add Configuration...")
        window.see(".suggest-widget .monaco-list-row")
        window.page.keyboard.type("Python")
        for snippet in ("Attach", "Current File", "Join", "Module", "pytest"):
            window.see(".suggest-widget .monaco-list-row", f"Python+C++: {snippet}")
        window.shoot("snippets")
        window.see(".suggest-widget .monaco-list-row", "Python+C++: pytest").click()
        window.see(".view-line", '"${file}"')


@pytest.mark.parametrize("kind", ["multiprocessing", "dataloader"])
def test_child_processes_open_as_sessions(new_window, project, default_backend, kind):
    source = Source(f"editors/with_{kind}.py")
    place = Place(project.folder / source.path.name, source.at("child").line)
    shutil.copy(source, place.path)
    entry = {"name": kind, "type": "python-cpp", "request": "launch", "program": str(place.path)}
    if kind == "dataloader":
        entry["python"] = str(toolchain.frameworks_python())
        project.build_for(toolchain.frameworks_python())
    write_launch_file(project, [entry])

    with new_window() as window:
        window.add_breakpoint(project.height)
        window.add_breakpoint(place)
        window.press("F5")
        window.variable("number", "3")
        window.make_room_for_the_stack()
        window.stopped("square", place)
        window.shoot("child")
        window.press("F5")
        window.stopped("integrate::midpoint", project.height)
        window.variable("middle", "3")
        window.frame("square", place)
        window.shoot("child-native")
        # A forked worker also has its parent's frames, past the first page.
        stack = window.stack()[:2] if kind == "dataloader" else window.stack()
        assert stack == ["integrate::midpoint", "square"]
        window.press("F5")
        window.ended()
        window.command("Debug Console: Focus on Debug Console View")
        window.see(".repl .monaco-list-row", "total 14")


def test_pause_all_stops_every_process_and_names_the_deadlock(new_window, project, default_backend):
    program = Source(shutil.copy(Source("editors/stuck_workers.py"), project.folder))
    entry = {"name": "Stuck", "type": "python-cpp", "request": "launch", "console": "internalConsole"}
    write_launch_file(project, [entry | {"program": str(program.path)}])

    with new_window() as window:
        window.go_to(Place(program.path, 1))
        window.start("Stuck")
        window.see(".repl .monaco-list-row", "all have started")
        window.make_room_for_the_stack()
        window.page.locator(".debug-call-stack .monaco-list-row").filter(has_text="Process-").nth(
            1
        ).wait_for()
        window.command("Python+C++: Pause All")
        paused = window.page.locator(".debug-call-stack .monaco-list-row .state").filter(has_text="Paused")
        paused.nth(2).wait_for()
        window.see(".repl .monaco-list-row", "Deadlock: MainThread waits for itself.")
        window.shoot("pause-all")
        window.stop()


def test_starting_from_a_native_tab_and_from_the_title_bar(new_window, project):
    (project.folder / ".env").write_text("GREETING=héllo\n")
    with new_window() as window:
        window.go_to(project.call)
        window.add_breakpoint(project.height)
        window.press("F5")
        window.stopped("integrate::midpoint", project.height)
        window.see(".view-line:has(.debug-inline-value)", re.compile(r"middle\s=\s1\.5"))
        window.shoot("inline-native")
        window.see(".view-line", "height").click(button="right", position={"x": 60, "y": 8})
        window.see(".monaco-menu .action-label", "Open Disassembly View")
        window.press("Escape")
        window.frame("main", project.call).click()
        window.see(".view-line:has(.debug-inline-value)", re.compile(r"high\s=\s2\.0"))
        window.shoot("inline-python")
        window.stop()

        project.script.write_text("import os\n\nprint('got', os.environ['GREETING'])\n")
        window.see(".tab", "main.py").click()
        window.see(".editor-actions [aria-label^='Debug File with Python+C++']").click()
        window.see(".xterm-rows", "got héllo")
        # The Debug Console is hidden, and the module with the breakpoint was never imported.
        window.see(".notification-list-item", "never bound")
        window.shoot("remark")


def test_debug_test_is_taken_over_from_the_python_extension(new_window, project):
    (project.folder / "runner.py").write_text(
        "import os, sys, main\nmain.main()\n"
        "open(os.environ['TEST_RUN_PIPE'], 'w').write(f'{sys.argv[1]} {os.environ[\"VERDICT\"]}')\n"
    )
    keys = {"type": "python-cpp", "purpose": ["debug-test"], "env": {"VERDICT": "passed"}}
    write_launch_file(project, [DEBUGPY | keys])

    with new_window(Path(__file__).with_name("python_extension")) as window:
        window.add_breakpoint(project.height)
        window.command("Stand-in: Debug Test")
        window.stopped("integrate::midpoint", project.height)
        window.press("F5")
        window.see(".notification-list-item", "Results: test_area passed")


def test_convert_with_no_launch_file_and_the_extensions_page(new_window, project):
    with new_window() as window:
        window.go_to(project.call)
        window.command("Python+C++: Convert Launch Configuration")
        window.see(".notification-list-item", "Added a Python+C++ entry for the current file")
        file = project.folder / ".vscode/launch.json"
        wait_for(lambda: "python-cpp" in file.read_text(), "the saved entry")
        [entry] = json.loads(file.read_text())["configurations"]
        assert (entry["type"], entry["program"]) == ("python-cpp", "${file}")

        window.press("Control+Shift+x")
        window.see(".extension-list-item", "Python+C++ Debugger").click()
        window.see(".extension-editor .navbar", "Changelog")
        window.see(".extension-editor img.icon[src*='icon.png']")
        window.shoot("page")
