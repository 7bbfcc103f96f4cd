"""What users of debugpy and cppdbg reach for, in real VS Code."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.editors.test_vscode import DEBUGPY, new_window, vsix, write_launch_file  # noqa: F401
from tests.harness import toolchain
from tests.harness.markers import Place, Source
from tests.harness.processes import wait_gone
from tests.harness.shell import read_until

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]

OURS = DEBUGPY | {"type": "python-cpp", "console": "integratedTerminal"}
TOUR = Source("editors/tour.py")


def copied(source, project, name=None):
    shutil.copy(source, project.folder / (name or source.path.name))
    return Source(project.folder / (name or source.path.name))


def type_in_console(window, text):
    window.command("Debug Console: Focus on Debug Console View")
    window.see(".repl .monaco-editor.focused")
    window.page.keyboard.type(text, delay=50)


def choose_at(window, place, item):
    """From the editor's context menu."""
    window.go_to_line(place)
    window.press("Shift+F10")
    window.see(".monaco-menu .action-label", item).hover()
    window.press("Enter")


def test_a_tour_of_one_session(new_window, project, environment):  # noqa: F811
    script = copied(TOUR, project, "main.py")
    page = Place(project.folder / "page.html", 2)
    page.path.write_text("<p>\n{{ cents }}\n</p>\n")
    # The terminal's own variable, which the editor does not have, is how the program finds Jinja.
    Path(environment["HOME"], ".bashrc").write_text(f"export PYTHONPATH={sysconfig.get_path('purelib')}\n")
    write_launch_file(project, [OURS | {"variablePresentation": {"special": "hide"}}])

    with new_window() as window:
        window.add_breakpoint(page)
        window.add_breakpoint(script.at("nested"))
        window.press("F5")
        window.see(".xterm-rows", "Name?")
        window.see(".debug-call-stack .monaco-list-row", "Doorman")
        window.command("Terminal: Focus on Terminal View")
        window.page.keyboard.type("Ada\n")
        window.stopped("main", script.at("nested"))
        window.make_room_for_the_stack()
        window.shoot("terminal")

        for typed, offered, result in [("integrate.mid", "midpoint", "built-in"), ("ce", "cents", "250")]:
            type_in_console(window, typed)
            window.press("Control+Space")
            window.see(".suggest-widget .monaco-list-row.focused", offered)
            window.press("Tab")
            window.press("Enter")
            window.see(".repl .monaco-list-row .evaluation-result", result)
        type_in_console(window, "print('hello', name) ")
        window.press("Enter")
        window.see(".repl .monaco-list-row", "hello Ada")

        choose_at(window, script.at("nested"), "Step Into Target")
        window.see(".monaco-menu .action-label, .quick-input-list .monaco-list-row", "inner")
        window.shoot("targets")
        window.see(
            ".monaco-menu .action-label, .quick-input-list .monaco-list-row", "integrate.midpoint"
        ).hover()
        window.press("Enter")
        window.stopped("integrate::midpoint", project.entry)
        window.press("F10")
        window.stopped("integrate::midpoint", project.height)
        choose_at(window, project.entry, "Jump to Cursor")
        window.stopped("integrate::midpoint", project.entry)
        choose_at(window, project.entry, "Open Disassembly View")
        window.see(".disassembly-view .monaco-list-row", re.compile(r"call.*<std::function<.*operator\(\)>"))
        window.shoot("disassembly")
        window.see(".tab.active .codicon-close").click()
        rows = ".debug-call-stack .monaco-list-row"
        doorman = window.see(rows, "Doorman")
        doorman.locator(".monaco-tl-twistie").click()
        below = int(doorman.get_attribute("data-index")) + 1
        window.see(f"{rows}[data-index='{below}']", "More Stack Frames").click()
        window.see(f"{rows} .file-name", "libc.so.6")
        window.shoot("library")
        window.frame("main", script.at("nested")).click()

        window.press("F5")
        window.stopped("template", page)
        window.variable("cents", "250")
        window.shoot("template")
        window.press("Shift+F11")
        window.stopped("main", script.at("skipped"))
        choose_at(window, script.at("last"), "Jump to Cursor")
        window.stopped("main", script.at("last"))
        window.press("F5")
        window.ended()
        window.command("Terminal: Focus on Terminal View")
        screen = window.see(".xterm-rows", "the end").inner_text()
        window.shoot("ended")
        assert not re.search("skipped|Stopped|Killed", screen)


def test_restart_and_stop_with_a_worker_focused_and_then_a_join(new_window, project, environment):  # noqa: F811
    script = copied(Source("processes/pool_of_one.py"), project)
    join = {"name": "Join", "type": "python-cpp", "request": "attach"}
    command = [sys.executable, "-m", "dap_proxy", "run", "--listen", "0", script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    def worker(window, but=0):
        row = window.see(".debug-call-stack .session", re.compile(rf"PoolWorker-1 \[(?!{but}\])"))
        window.stopped("task", script.at("task"))
        return int(re.search(r"\[(\d+)\]", row.inner_text())[1])

    with subprocess.Popen(command, cwd=project.folder, env=environment, **pipes) as waiting:
        port = int(read_until(waiting.stderr.fileno(), "\n").rpartition(":")[2])
        write_launch_file(project, [OURS | {"program": str(script.path)}, join | {"connect": {"port": port}}])
        try:
            with new_window() as window:
                window.add_breakpoint(script.at("task"))
                window.press("F5")
                window.see(".debug-call-stack .monaco-list-row", "_handle_tasks")
                window.make_room_for_the_stack()
                first = worker(window)
                window.press("Control+Shift+F5")
                second = worker(window, but=first)
                window.shoot("restarted")
                window.stop()
                assert wait_gone(first, 10) and wait_gone(second, 10)
                window.command("Terminal: Focus on Terminal View")
                window.see(".xterm-rows", "KeyboardInterrupt")

                window.start("Join")
                worker(window, but=second)
                window.shoot("joined")
                window.press("F5")
                window.ended()
            assert waiting.communicate(timeout=30)[0] == b"worked\ncleaned up\n"
            assert waiting.returncode == 0
        finally:
            waiting.kill()


def test_debug_test_beside_microsofts_extensions(new_window, project):  # noqa: F811
    folders = os.environ.get("PYTHON_EXTENSIONS", "")
    assert folders, "set PYTHON_EXTENSIONS to the folders of ms-python.python and ms-python.debugpy"
    (project.folder / "test_area.py").write_text(
        "import os, main\n\ndef test_passes():\n    main.main()\n    assert os.environ['FROM'] == 'entry'\n"
        "\ndef test_fails():\n    assert False\n"
    )
    write_launch_file(project, [OURS | {"purpose": ["debug-test"], "env": {"FROM": "entry"}}])
    (project.folder / ".vscode/settings.json").write_text(
        f'{{"python.testing.pytestEnabled": true, "python.defaultInterpreterPath": "{toolchain.PYTHON}"}}'
    )
    shutil.rmtree(project.folder / ".venv")

    with new_window(*(Path(each).resolve() for each in folders.split(":"))) as window:
        window.go_to(project.call)
        window.add_breakpoint(project.height)
        window.see(".activitybar [aria-label^='Testing']").click()
        window.see(".test-explorer .monaco-list-row", project.folder.name)
        window.command("Test: Debug All Tests")
        window.stopped("integrate::midpoint", project.height)
        window.frame("test_passes", Place(project.folder / "test_area.py", 4))
        window.shoot("debug-test")
        window.press("F5")
        window.ended()
        window.command("Testing: Focus on Test Explorer View")
        window.see(".result-summary", "1/2")
        window.shoot("results")

        # The selected interpreter is the only one that has pytest.
        window.command("View: Show Run and Debug")
        window.press("F5")
        window.stopped("integrate::midpoint", project.height)
        type_in_console(window, "py __import__('sys').prefix ")
        window.press("Enter")
        window.see(".repl .monaco-list-row .evaluation-result", sys.prefix)
        window.stop()


def test_the_likeliest_first_mistakes_are_explained_over_the_terminal(new_window, project):  # noqa: F811
    toolchain.run("strip", "--strip-debug", project.folder / "integrate.so")
    with new_window() as window:
        window.add_breakpoint(project.height)
        window.go_to(project.call)
        window.command("Debug: Add Conditional Breakpoint...")
        window.see(".breakpoint-widget .monaco-editor.focused")
        window.page.keyboard.type("hihg > 1\n")
        window.see(".glyph-margin-widgets [class*=codicon-debug-breakpoint-conditional]")
        window.press("F5")
        window.stopped("main", project.call)
        window.see(".notification-list-item", "'hihg' is not defined")
        window.press("F5")
        window.see(".notification-list-item", "built from integrate.cpp with -g")
        window.shoot("mistakes")
