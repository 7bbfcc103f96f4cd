"""The tables of offsets, against each interpreter's headers."""

import runpy

import attrs

from dap_proxy.cpython.layout import LAYOUTS, with_published_offsets
from tests.cpython.test_child import Child, every_python
from tests.harness.toolchain import ROOT

measure = runpy.run_path(str(ROOT / "scripts/cpython_layout.py"))["measure"]


@every_python
def test_offsets_match_the_headers(python: str) -> None:
    with Child(python) as child:
        layout = with_published_offsets(LAYOUTS[child.version], child.memory, child.symbols["_PyRuntime"])
    assert attrs.asdict(layout) == {"minor": child.version[1], **measure(child.executable)}
