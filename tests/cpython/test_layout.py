"""The tables of offsets, against each interpreter's headers."""

import runpy

import attrs

from tests.cpython.test_child import Child, every_python
from tests.harness.toolchain import ROOT

measure = runpy.run_path(str(ROOT / "scripts/cpython_layout.py"))["measure"]


@every_python
def test_offsets_match_the_headers(python: str) -> None:
    with Child(python) as child:
        layout = child.interpreter().layout
    assert attrs.asdict(layout) == {"minor": child.version[1], **measure(child.executable)}
