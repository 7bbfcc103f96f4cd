"""Real VS Code: code-server, seen through Chromium."""

import contextlib
import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tests.editors.conftest import installed
from tests.harness import toolchain
from tests.harness.markers import Place

WAIT_MS = 90_000
_SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "breadcrumbs.enabled": False,
    "editor.minimap.enabled": False,
    "editor.fontFamily": "DejaVu Sans Mono",
    "debug.toolBarLocation": "docked",
    "terminal.integrated.gpuAcceleration": "off",
    "remote.autoForwardPorts": False,
    "git.enabled": False,
    "telemetry.telemetryLevel": "off",
    "python.experiments.enabled": False,
}
_RESTART_BUTTON = ".part.sidebar .title-actions .codicon-debug-restart"
_FLAGS = """--auth none --bind-addr 127.0.0.1:0 --disable-workspace-trust --disable-telemetry
--disable-update-check --disable-proxy"""


class Window:
    def __init__(self, page: Any, shots: Path) -> None:
        self.page = page
        self.press = page.keyboard.press
        self._shots = shots

    def see(self, selector: str, text: str | re.Pattern[str] = "") -> Any:
        found = self.page.locator(selector).filter(has_text=text, visible=True).first
        found.wait_for()
        return found

    def choose(self, typed: str, offered: str) -> None:
        """In the quick pick that is open."""
        self.see(".quick-input-box input").press_sequentially(typed)
        self.see(".quick-input-list .monaco-list-row", offered).click()

    def command(self, title: str) -> None:
        self.press("F1")
        self.choose(title, title)

    def _await_row(self, show_list: Callable[[], object], text: str | re.Pattern[str]) -> Any:
        """A quick pick does not refresh while it is open."""
        rows = self.page.locator(".quick-input-list .monaco-list-row").filter(has_text=text)
        deadline = time.monotonic() + WAIT_MS / 1000
        while time.monotonic() < deadline:
            show_list()
            if rows.count():
                return rows.first
            self.press("Escape")
        raise AssertionError(f"{text} is not offered")

    def await_debuggers(self) -> None:
        """F9 and F5 do nothing until the extension host has started."""

        def show_list() -> None:
            self.press("F1")
            self.see(".quick-input-box input").fill(">Debug: Toggle Breakpoint")
            self.page.wait_for_timeout(500)

        self._await_row(show_list, re.compile("^Debug: Toggle Breakpoint"))
        self.press("Escape")

    def start(self, name: str) -> None:
        """VS Code is slow to notice a changed launch.json."""

        def show_list() -> None:
            self.command("Debug: Select and Start Debugging")
            self.see(".quick-input-list .monaco-list-row", "Add Configuration...")

        self._await_row(show_list, name).click()

    def go_to(self, place: Place) -> None:
        self.see(".explorer-folders-view .monaco-list-row", place.path.name).dblclick()
        self.see(f".monaco-editor.focused[data-uri$='{place.path.name}']")
        # The language is known once the extensions have been read.
        self.see(".statusbar-item[id='status.editor.mode']", re.compile(r"Python|C|Rust|HTML"))
        self.go_to_line(place)

    def go_to_line(self, place: Place) -> None:
        """In the file that is in front."""
        self.press("Control+1")
        self.press("Control+g")
        self.choose(str(place.line), f"line {place.line}")
        self.at(place)

    def at(self, place: Place) -> None:
        self.see(".tab.active", place.path.name)
        self.see(".statusbar-item", f"Ln {place.line},")

    def add_breakpoint(self, place: Place) -> None:
        self.go_to(place)
        self.press("F9")
        self.see(".glyph-margin-widgets [class*=codicon-debug-breakpoint]")

    def frame(self, name: str, place: Place) -> Any:
        label = f"Stack Frame {name}, line {place.line}, {place.path.name}"
        return self.see(f'.debug-call-stack .monaco-list-row[aria-label^="{label}"]')

    def stopped(self, name: str, place: Place) -> None:
        self.frame(name, place)
        self.see(_RESTART_BUTTON)
        self.at(place)

    def stack(self) -> list[str]:
        rows = self.page.locator('.debug-call-stack .monaco-list-row[aria-label^="Stack Frame"]').all()
        rows.sort(key=lambda row: int(row.get_attribute("data-index")))
        return [row.locator(".label").first.inner_text() for row in rows]

    def variable(self, name: str, value: str) -> None:
        self.see(f'.debug-variables .monaco-list-row[aria-label^="{name}, value {value}"]')

    def ended(self) -> None:
        self.page.locator(_RESTART_BUTTON).wait_for(state="hidden")

    def stop(self) -> None:
        self.press("Shift+F5")
        self.ended()

    def make_room_for_the_stack(self) -> None:
        """The parent's threads come before a child's frames."""
        for title in ("Watch", "Breakpoints"):
            self.see(".debug-viewlet .pane-header.expanded .title", title).click()
        bar = self.see(".part.sidebar").bounding_box()
        self.page.mouse.move(bar["x"] + bar["width"], 400)
        self.page.mouse.down()
        self.page.mouse.move(440, 400, steps=3)
        self.page.mouse.up()

    def shoot(self, name: str) -> Path:
        self.page.screenshot(path=(path := self._shots / f"{name}.png"))
        return path


@contextlib.contextmanager
def open_window(
    vsix: Path, folder: Path, environment: dict[str, str], log: Path, others: Sequence[Path] = ()
) -> Iterator[Window]:
    """Installs the extension, and the unpacked `others`. Screenshots go beside the log."""
    from playwright.sync_api import sync_playwright

    data = Path(environment["HOME"], "data")
    for scope, settings in {"User": _SETTINGS, "Machine": {"python-cpp.logFile": str(log)}}.items():
        (data / scope).mkdir(parents=True)
        (data / scope / "settings.json").write_text(json.dumps(settings))
    (data / "extensions").mkdir()
    for other in others:
        (data / "extensions" / other.name).symlink_to(other)
    environment = environment | {"EXTENSIONS_GALLERY": "{}"}
    command = [
        installed("code-server", "bin/node"),
        installed("code-server", "share/code-server/out/node/entry.js"),
        *("--user-data-dir", data, "--extensions-dir", data / "extensions"),
    ]
    subprocess.run([*command, "--install-extension", vsix], env=environment, check=True)
    with contextlib.ExitStack() as stack:
        server = subprocess.Popen(
            [*command, *_FLAGS.split()], env=environment, stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(server)
        stack.callback(server.terminate)
        address = next(found[0] for line in server.stdout if (found := re.search(r"http://127\S+", line)))
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=toolchain.tool("chromium"))
        stack.callback(browser.close)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(WAIT_MS)
        page.route(
            lambda url: url.startswith("http") and not url.startswith(address), lambda route: route.abort()
        )
        window = Window(page, log.parent)
        stack.callback(window.shoot, "last")
        page.goto(f"{address}?folder={folder}")
        window.see(".explorer-folders-view .monaco-list-row", "main.py")
        window.await_debuggers()
        yield window
