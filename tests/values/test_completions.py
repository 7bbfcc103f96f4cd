"""Accepting a completion gives the whole name, whatever part of it is typed."""

import pytest

from tests.harness.markers import Source

CORE = Source("core/core.cpp")
CODE = "import core, os\ndef main(cents):\n    breakpoint()\n    core.compute(1)\nmain(3)"


def accepted(debug, text, name):
    """The line as an editor leaves it."""
    units = text.encode("utf-16-le")
    arguments = {"text": text, "column": len(units) // 2 + 1, "frameId": debug.frame().id}
    [item] = [it for it in debug.client.request("completions", arguments)["targets"] if it["label"] == name]
    start = 2 * (item["start"] - 1)
    return (units[:start] + name.encode("utf-16-le") + units[start + 2 * item["length"] :]).decode(
        "utf-16-le"
    )


@pytest.mark.backend("gdb")
def test_in_both_languages(debug, core):
    debug.launch(code=CODE, path=core, breakpoints=[CORE.at("compute_call")])
    debug.wait_stop()

    assert accepted(debug, "ce", "cents") == "cents"
    assert accepted(debug, "os.", "sep") == "os.sep"
    assert accepted(debug, "len('😀') + os.PAR", "pardir") == "len('😀') + os.pardir"
    debug.resume()
    assert accepted(debug, "1 + n", "n") == "1 + n"
    assert accepted(debug, "py ce", "cents") == "py cents"
