"""Python code that runs from an installed copy, from a link, from a file made later, or from no file."""

import json
import shutil
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.markers import Place, Source

AREA, USE = Source("installed/area.py"), Source("installed/use.py")
WITHOUT_FILES = Source("installed/without_files.py")
# The agent follows Python by a trace function in one, and by sys.monitoring in the other.
both_engines = pytest.mark.parametrize("version", ["3.11", "3.13"])


def install(tmp_path: Path) -> tuple[Source, Path]:
    """The source tree's file, and the folder that has a copy of its package."""
    package, site = tmp_path / "my project/src/shapes", tmp_path / "site-packages"
    package.mkdir(parents=True)
    shutil.copy(AREA, package)
    shutil.copytree(package, site / "shapes")
    return Source(package / "area.py"), site


def last_state(debug) -> dict:
    return debug.client.events("breakpoint")[-1]["breakpoint"]


@both_engines
def test_a_breakpoint_in_the_source_tree_stops_in_the_installed_copy(debug, tmp_path, version):
    source, site = install(tmp_path)

    debug.run_to(source.at("area"), USE, path=[site], python=toolchain.interpreter(version))

    assert debug.stack() == ["area area.py:area", "<module> use.py:call"]
    assert debug.step_over().frame.place == Place(source.path, source.at("area").line + 1)


def test_step_into_enters_a_package_that_pip_has_installed_from_a_folder(debug, tmp_path):
    source, site = install(tmp_path)
    (site / "shapes-1.dist-info").mkdir()
    origin = {"dir_info": {}, "url": (tmp_path / "my project").as_uri()}
    (site / "shapes-1.dist-info/direct_url.json").write_text(json.dumps(origin))

    debug.run_to(USE.at("call"), USE, path=[site])

    assert debug.step_in().frame.place == source.at("area")


@pytest.mark.parametrize("is_late", [False, True])
def test_a_breakpoint_says_that_the_installed_copy_differs(debug, tmp_path, is_late):
    source, site = install(tmp_path)
    source.path.write_text("# An edit.\n" + source.path.read_text())
    debug.launch(USE, path=[site], breakpoints=[USE.at("call"), *[source.at("area")] * (not is_late)])
    debug.wait_stop()

    state = debug.set_breakpoints(source, source.at("area"))[0] if is_late else last_state(debug)

    assert not state["verified"]
    assert f"{site}/shapes/area.py, whose text differs" in state["message"]
    assert debug.finish() == 0


def test_a_frame_in_bazels_runfiles_names_the_workspaces_file(debug, tmp_path):
    source, _ = install(tmp_path)
    (tmp_path / "use.runfiles/shapes").mkdir(parents=True)
    (tmp_path / "use.runfiles/shapes/area.py").symlink_to(source.path)

    debug.run_to(source.at("area"), USE, path=[tmp_path / "use.runfiles"])


@both_engines
def test_a_file_that_appears_after_the_launch_binds_then(debug, tmp_path, version):
    place = Place(tmp_path / "late.py", AREA.at("area").line)
    code = f"import shutil; shutil.copy({str(AREA.path)!r}, 'late.py'); import late; late.area(2)"

    debug.run_to(place, code=code, cwd=tmp_path, python=toolchain.interpreter(version))

    assert (last_state(debug)["verified"], last_state(debug).get("message")) == (True, None)


def text_of(debug, name: str) -> str:
    arguments = {"sourceReference": debug.frame(name).raw["source"]["sourceReference"]}
    return debug.client.request("source", arguments)["content"]


@both_engines
def test_code_without_a_file_is_shown_where_its_text_is_known(debug, version):
    code = f"import runpy\nrunpy.run_path({str(WITHOUT_FILES.path)!r})"
    debug.run_to(WITHOUT_FILES.at("inside"), code=code, python=toolchain.interpreter(version))

    assert text_of(debug, "made") == "def made(then):\n    return then()\n"
    assert debug.frame("made").raw["line"] == 2
    assert text_of(debug, "listed") == "def listed(then):\n    return then()\n"
    assert text_of(debug, debug.frames()[-1]) == code
    line = text_of(debug, "__init__").split("\n")[debug.frame("__init__").raw["line"] - 1]
    assert line.strip() == "self.__post_init__(scale)"
    unknown = {"sourceReference": debug.frame("forgotten").raw["source"]["sourceReference"]}
    assert "has not kept" in debug.client.refusal("source", unknown)
