"""What the tests of value views share."""

import json
from pathlib import Path

from tests.harness import toolchain
from tests.harness.markers import Source

PROBE = Source("views/probe.cpp")
STOPS = Source("views/stops.py")
TVM = Source("views/with_tvm.cpp")


def probe(python: Path = toolchain.PYTHON) -> list[Path]:
    return [toolchain.extension("probe", PROBE, python=python)]


def tvm_flags() -> list[str]:
    root = toolchain.package_file("apache-tvm-ffi", "tvm_ffi")
    return [f"-I{root}/include", f"-L{root}/lib", "-ltvm_ffi"]


def tvm_library() -> Path:
    return toolchain.library("with_tvm", TVM, flags=tvm_flags()) / "libwith_tvm.so"


def printed(debug):
    """The JSON on the program's first line."""
    debug.wait_output("\n")
    return json.loads(debug.output().partition("\n")[0])


def refusal(debug, expression, frame=None, context="repl") -> str:
    arguments = {"expression": expression, "frameId": debug.frame(frame).id, "context": context}
    return debug.client.refusal("evaluate", arguments)


def check_array(debug, variable, expected, same, strides=True) -> None:
    """`same` compares an element's text with the program's."""
    facts = debug.values(variable, filter="named")
    for name in ("dtype", "shape", "strides")[: 2 + strides]:
        assert facts[name] == expected[name], variable
    assert facts["device"] == "cpu"
    items = elements(debug, variable)
    assert list(items) == [str(index) for index, _ in expected["items"]]
    for shown, (_, wanted) in zip(items.values(), expected["items"], strict=True):
        assert same(shown, wanted), (variable, shown, wanted)
    heading, _, leading = variable["value"].partition(" [")
    assert heading.startswith(f"{expected['dtype']} {expected['shape']} cpu")
    assert leading.startswith(", ".join(list(items.values())[:10]))


def elements(debug, variable) -> dict[str, str]:
    """Opens an array's rows, down to its elements."""
    found = {}
    rows = debug.children(variable, filter="indexed")
    assert len(rows) == variable.get("indexedVariables", 0), variable
    for name, row in rows.items():
        found |= elements(debug, row) if row["variablesReference"] else {name: row["value"]}
    return found
