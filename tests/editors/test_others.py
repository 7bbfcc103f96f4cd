"""Helix and Emacs, configured as the manual says."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.editors.conftest import documented, installed
from tests.harness import toolchain

pytestmark = pytest.mark.editors


def test_emacs(project, activated, tmp_path, record_editor):
    (tmp_path / "init.el").write_text(documented("elisp"))
    command = [toolchain.tool("emacs"), "--batch", "-f", "package-initialize"]
    command += ["-l", tmp_path / "init.el", "-l", Path(__file__).with_name("emacs.el")]
    environment = activated | {"LINE": str(project.call.line)}
    printed = subprocess.check_output(command, cwd=project.folder, env=environment, text=True)

    places = [project.call, project.entry, project.height, project.call]
    assert printed.splitlines()[:4] == [f"{place.path}:{place.line}" for place in places]
    assert "is about 2.25" in printed
    record_editor("dap-mode")


def test_helix(project, activated, tmp_path, record_editor):
    settings = Path(activated["HOME"], ".config/helix")
    settings.mkdir(parents=True)
    (settings / "languages.toml").write_text(documented("toml"))

    def tmux(*words):
        command = [toolchain.tool("tmux"), "-S", "tmux", *words]
        return subprocess.check_output(command, cwd=tmp_path, env=activated, text=True)

    def see(pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"no {pattern} on the screen:\n{screen}"
            time.sleep(0.05)

    def at(place):
        see(rf"NOR +{place.path.name} .* {place.line}:\d+")

    helix = [installed("helix", "bin/hx"), f"main.py:{project.call.line}"]
    tmux("new-session", "-d", "-x", "120", "-y", "40", "-c", project.folder, *helix)
    try:
        see("NOR +main.py")
        tmux("send-keys", "Space", "G", "b")
        see("[●◯]")
        tmux("send-keys", "l")
        see("1/1")
        tmux("send-keys", "Enter")
        see("script:")
        tmux("send-keys", "main.py", "Enter")
        see("stopped because of breakpoint")
        tmux("send-keys", "s", "t")
        see(f"▶ *{project.call.line} ")
        tmux("send-keys", "i")
        at(project.entry)
        tmux("send-keys", "n")
        at(project.height)
        tmux("send-keys", "v")
        see(r"middle.*1\.5")
        tmux("send-keys", "o")
        at(project.call)
        tmux("send-keys", "c")
        see("(?i)exited|terminated")
    finally:
        tmux("kill-server")
    record_editor("helix")
