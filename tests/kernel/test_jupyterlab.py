"""Real JupyterLab, seen through Chromium. Screenshots go into the test's folder."""

import contextlib
import json
import re
import secrets
import shutil
import socket
import subprocess
import sys

import nbformat
import pytest

from tests.editors.vscode import WAIT_MS
from tests.harness import toolchain
from tests.harness.example import Project
from tests.harness.processes import Family
from tests.kernel.notebook import NAME, environment
from tests.kernel.test_debugging import CORE

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]

CELLS = (
    "import integrate\n\ndef square(x):\n    return x * x",
    "low, high = 1, 4\narea = integrate.midpoint(square, low, high)\narea",
    "import core\n\ndef broken(x):\n    return core.crash()\n\nintegrate.midpoint(broken, low, high)",
)
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
OPTIONS = """--no-browser --allow-root --ip=127.0.0.1 --ServerApp.port_retries=0 --expose-app-in-browser
--LabApp.extension_manager=readonly --LabApp.news_url= --ServerApp.terminals_enabled=False
--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"""


def write_notebook(folder):
    spec = {"name": NAME, "display_name": "Python+C++", "language": "python"}
    book = nbformat.v4.new_notebook(
        cells=[*map(nbformat.v4.new_code_cell, CELLS)], metadata={"kernelspec": spec}
    )
    nbformat.write(book, folder / "area.ipynb")


@contextlib.contextmanager
def open_lab(folder, env):
    from playwright.sync_api import sync_playwright

    for name, values in SETTINGS.items():
        file = folder.parent / "home/lab/user-settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    command = [sys.executable, "-m", "jupyterlab", f"--port={port}", *OPTIONS.split()]
    with contextlib.ExitStack() as stack:
        server = subprocess.Popen(
            command, cwd=folder, env=env | {"JUPYTER_TOKEN": token}, stderr=subprocess.PIPE, text=True
        )
        stack.callback(lambda: print(server.communicate()[1]))
        stack.callback(server.terminate)
        assert any("is running at" in line for line in server.stderr)
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=toolchain.tool("chromium")
        )
        stack.callback(browser.close)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(WAIT_MS)
        address = f"http://127.0.0.1:{port}/"
        page.route(
            lambda url: url.startswith("http") and not url.startswith(address), lambda route: route.abort()
        )
        stack.callback(page.screenshot, path=folder.parent / "last.png")
        page.goto(f"{address}lab/tree/area.ipynb?token={token}")
        yield page


def test_step_from_a_cell_into_cpp_and_see_a_crash(installed, core, tmp_path):
    project, family = Project(tmp_path / "project"), Family()
    write_notebook(project.folder)
    shutil.copy(CORE.path, project.folder)
    prefix = installed(f"--source-map={CORE.path.parent}={project.folder}")

    with open_lab(project.folder, environment(tmp_path, prefix, core, family)) as page:

        def see(selector, text=""):
            found = page.locator(selector).filter(has_text=text, visible=True).first
            found.wait_for()
            return found

        def command(name):
            page.evaluate("name => { window.jupyterapp.commands.execute(name); }", name)

        def run(number):
            page.locator(".jp-Notebook .jp-InputPrompt").nth(number).click()
            command("notebook:run-cell")

        def toggle_breakpoint(editor, number):
            gutter = editor.locator("div.cm-breakpoint-gutter").bounding_box()
            line = editor.locator(".cm-line").nth(number - 1).bounding_box()
            page.mouse.click(gutter["x"] + 4, line["y"] + line["height"] / 2)

        def stack_is(*names):
            page.wait_for_function(
                """names => {
                    const rows = [...document.querySelectorAll('.jp-DebuggerCallstack-body li')];
                    return rows.length == names.length
                        && rows.every((it, at) => it.innerText.includes(names[at]));
                }""",
                arg=names,
            )

        def variable_is(name, value):
            see(".jp-DebuggerVariables-body", re.compile(rf"{name}\W*{re.escape(value)}"))

        see("#jp-main-statusbar", "Python+C++ | Idle")
        run(0)
        see(".jp-InputPrompt", "[1]")
        see(".jp-DebuggerBugButton[aria-disabled=false]").click()
        see(".jp-DebuggerBugButton[aria-pressed=true]")
        command("application:toggle-left-area")
        toggle_breakpoint(page.locator(".jp-Notebook .jp-Cell").nth(1), 2)
        see(".jp-DebuggerBreakpoint")
        run(1)
        stack_is("<module>")
        variable_is("high", "4")

        command("debugger:stepIn")
        stack_is("integrate::midpoint", "<module>")
        see(".jp-DebuggerEditor-highlight", "double middle =")
        command("debugger:next")
        see(".jp-DebuggerEditor-highlight", "double height =")
        variable_is("middle", "2.5")
        page.screenshot(path=tmp_path / "native.png")

        command("debugger:stepIn")
        stack_is("square", "integrate::midpoint", "<module>")
        variable_is("x", "2.5")
        page.screenshot(path=tmp_path / "callback.png")

        command("debugger:stepOut")
        stack_is("integrate::midpoint", "<module>")
        command("debugger:continue")
        see(".lm-TabBar-tab", "area.ipynb").click()
        see(".jp-OutputArea-output", "18.75")
        variable_is("area", "18.75")

        # A breakpoint in a C++ file, and a page that is loaded anew while the kernel is frozen there.
        page.get_by_placeholder("Filter sources").last.fill("integrate")
        see(".jp-DebuggerKernelSources-body >> text=integrate").click()
        toggle_breakpoint(see(".jp-MainAreaWidget", "PYBIND11_MODULE"), 12)
        see(".jp-DebuggerBreakpoint", "12")
        see(".lm-TabBar-tab", "area.ipynb").click()
        toggle_breakpoint(page.locator(".jp-Notebook .jp-Cell").nth(1), 2)
        page.locator(".jp-DebuggerBreakpoint").filter(has_text="Cell [").wait_for(state="detached")
        run(1)
        stack_is("integrate::midpoint", "<module>")
        variable_is("height", "6.25")
        page.reload()
        stack_is("integrate::midpoint", "<module>")
        command("debugger:continue")
        see(".lm-TabBar-tab", "area.ipynb").click()
        see("#jp-main-statusbar", "Python+C++ | Idle")

        see(".jp-DebuggerBugButton[aria-pressed=true]").click()
        see(".jp-DebuggerBugButton[aria-pressed=false]")
        run(2)
        see(".jp-OutputArea-output", re.compile(r"SIGSEGV.*crash at core.cpp.*In\[\d\], line 6", re.DOTALL))
        see(".jp-Dialog", "Kernel Restarting").locator("button.jp-mod-accept").click()
        see(".jp-OutputArea-output", "SIGSEGV").scroll_into_view_if_needed()
        page.screenshot(path=tmp_path / "crash.png")
        run(1)
        see(".jp-OutputArea-output", "NameError")
    assert family.end(20) == []
