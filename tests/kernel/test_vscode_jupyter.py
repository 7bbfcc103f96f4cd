"""Real VS Code with Microsoft's Jupyter extension. Screenshots go into the test's folder."""

import os
from pathlib import Path

import pytest

from tests.editors.conftest import environment, log, project  # noqa: F401
from tests.editors.test_vscode import new_window, vsix  # noqa: F401
from tests.kernel.test_jupyterlab import write_notebook

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]


def test_debug_cell_and_a_crash(new_window, project, environment, installed, core):  # noqa: F811
    extension = os.environ.get("JUPYTER_EXTENSION")
    assert extension, "set JUPYTER_EXTENSION to the folder of ms-toolsai.jupyter"
    write_notebook(project.folder)
    environment |= {"JUPYTER_PATH": str(installed() / "share/jupyter"), "PYTHONPATH": str(core[0])}

    with new_window(Path(extension).resolve()) as window:

        def press_at(text, *keys):
            window.see(".notebook-editor .view-line", text).click()
            for key in keys:
                window.press(key)

        def output(text):
            frame = window.page.frame_locator("iframe.webview:visible").frame_locator("#active-frame")
            frame.get_by_text(text).first.wait_for()

        window.see(".explorer-folders-view .monaco-list-row", "area.ipynb").dblclick()
        window.see(".kernel-action-view-item", "Python+C++")
        press_at("import integrate", "Shift+Enter")
        window.see(".notebook-editor .execution-count-label", "[1]")
        press_at("area = integrate", "F9", "Control+Shift+Alt+Enter")
        window.variable("high", "4")
        assert window.stack() == ["<module>"]

        window.press("F11")
        window.stopped("integrate::midpoint", project.entry)
        window.press("F10")
        window.stopped("integrate::midpoint", project.height)
        window.variable("middle", "2.5")
        window.press("F9")
        window.press("F11")
        window.variable("x", "2.5")
        assert window.stack() == ["square", "integrate::midpoint", "<module>"]
        window.shoot("callback")

        # Restart runs the cell again, with both breakpoints.
        window.press("Control+Shift+F5")
        window.variable("area", "18.75")
        window.press("F5")
        window.stopped("integrate::midpoint", project.height)
        window.press("F5")
        window.ended()

        window.press("Control+j")
        window.see(".tab", "area.ipynb").click()
        press_at("import core", "Shift+Enter")
        output("demo::crash")
        output("<module>")
        window.shoot("crash")
