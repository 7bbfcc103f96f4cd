"""A Rust extension that is bound with PyO3, built against the distribution's copy of that crate."""

import shutil
from pathlib import Path

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

pytestmark = pytest.mark.frameworks

MAIN = Source("pyo3/main.py")
FILES = [Source("pyo3/lib.rs"), Source("pyo3/Cargo.toml")]
CRATES = ['source.crates-io.replace-with="system"', 'source.system.directory="/usr/share/cargo/registry"']


@pytest.fixture
def folder() -> Path:
    def build(folder: Path) -> None:
        for file in FILES:
            shutil.copy(file, folder)
        command = [toolchain.tool("cargo"), "build", "--offline", *(f"--config={it}" for it in CRATES)]
        toolchain.run(*command, cwd=folder, env={"PYO3_PYTHON": str(toolchain.PYTHON)})
        shutil.copy(folder / "target/debug/libshapes.so", folder / "shapes.so")

    return toolchain.cached("shapes-pyo3", FILES, CRATES, build)


def test_one_step_passes_the_macros_glue_and_the_converters(debug, folder):
    markers = ["area", "new", "add", "len"]
    debug.launch(MAIN, path=[folder], breakpoints=[MAIN.at(marker) for marker in markers])
    debug.wait_stop()

    for marker in markers:
        assert debug.step_in().where == f"lib.rs:{marker}"
        assert debug.places() == [f"lib.rs:{marker}", f"main.py:{marker}"]
        debug.begin("continue")
        assert marker == markers[-1] or debug.wait_stop()
    assert debug.wait_exit() == 0


def test_the_glues_variables_can_be_opened(debug, folder):
    debug.run_to(Source(folder / "lib.rs").at("area"), MAIN, path=[folder])

    level = [variable for frame in debug.frames()[:-1] for variable in debug.variables(frame).values()]
    assert "output" in [variable["name"] for variable in level]
    for _ in range(2):
        level = [it for each in level if each["variablesReference"] for it in debug.children(each).values()]
    assert debug.finish() == 0


def test_pyo3s_handles_and_rusts_containers(debug, folder):
    code = "import shapes; print(shapes.gather({'key': 1}, [2, 'three'], [1, 2.5], 'héllo'))"
    debug.run_to(Source(folder / "lib.rs").at("gather"), code=code, path=[folder])
    shown = debug.locals()

    expected = {"held": "{'key': 1}", "borrowed": "[2, 'three']", "all": "{2, 'three'}"}
    expected |= {
        "numbers": "{1, 2.5}",
        "text": '"héllo"',
        "words": '{"héllo", ""}',
        "some": "{'key': 1}",
        "none": "None",
    }
    assert {name: shown[name] for name in expected} == expected
    assert shown["counter"].startswith("<builtins.Counter object at 0x")
    assert debug.evaluate(
        "py held['key'], borrowed[0], all, sum(numbers), words, counter.count, some, none"
    ) == ("(1, 2, [2, 'three'], 3.5, ['héllo', ''], 3, {'key': 1}, None)")
    assert debug.finish() == 0
