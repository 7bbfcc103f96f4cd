"""View Array in real VS Code."""

import shutil
import sys

import pytest

from tests.editors import test_vscode
from tests.harness import toolchain
from tests.harness.markers import Source

pytestmark = [pytest.mark.editors, pytest.mark.timeout(600)]

vsix, new_window = test_vscode.vsix, test_vscode.new_window


def view(window, name):
    """Opens the viewer from a variable's menu, and gives its page."""
    window.see(f'.debug-variables .monaco-list-row[aria-label^="{name}, value"]').click(button="right")
    # VS Code's menus ignore a click that comes at once.
    window.see(".monaco-menu .action-item", "View Array").click(delay=300)
    window.see(".tab.active", name)
    page = window.page.frame_locator("iframe.webview").last.frame_locator("#active-frame")
    page.locator("td").first.wait_for()
    return page


def test_view_array(new_window, project, pytestconfig):
    program = Source(shutil.copy(Source("editors/grids.py"), project.folder))
    entry = {"name": "Grids", "type": "python-cpp", "request": "launch", "console": "internalConsole"}
    test_vscode.write_launch_file(project, [entry | {"program": str(program.path), "python": sys.executable}])
    with new_window() as window:
        window.add_breakpoint(program.at("before"))
        window.start("Grids")
        window.stopped("main", program.at("before"))
        window.variable("field", "float32 (2, 700, 700) cpu min=")

        page = view(window, "field")
        page.get_by_title("[417, 503]").click()
        page.locator("td.nan").wait_for()
        assert page.locator("td").first.inner_text() == "nan"
        window.command("Debug: Step Over")
        page.get_by_text("0.25", exact=True).wait_for()
        page.locator("figure[aria-busy=false]").wait_for()
        window.command("View: Toggle Panel Visibility")
        picture = window.shoot("array")

        page.get_by_label("Rows", exact=True).select_option(index=0)
        page.get_by_label("Index on axis 1").wait_for()
        page.locator("tr").nth(3).wait_for(state="detached")

        page = view(window, "photo")
        page.get_by_label("Picture").select_option("Image")
        page.get_by_text("0 (dark) to 255 (light)").wait_for()
        pixel = "canvas => [...canvas.getContext('2d').getImageData(5, 5, 1, 1).data]"
        assert page.locator("canvas").evaluate(pixel) == [255, 0, 0, 255]

        page = view(window, "huge")
        assert page.locator("td").nth(1).inner_text() == "7.0"
        page.get_by_text("Sampled: 1 row in 32").wait_for()
        window.stop()
        page.get_by_text("The session has ended.").wait_for()
    if pytestconfig.getoption("record"):
        shutil.copy(picture, toolchain.ROOT / "docs/array.png")
