"""Expressions that crash lldb 19's compiler: those that need the layout of gcc's optional string."""

import pytest

from tests.harness.client import RequestFailed
from tests.harness.ctypes_calls import call, library
from tests.harness.markers import Source

pytestmark = pytest.mark.backend("lldb")

OPTIONALS = Source("values/optionals.cpp")


def test_they_are_answered_without_it_or_refused(debug):
    call(debug, library(OPTIONALS), "build()", OPTIONALS.at("area"))
    debug.wait_stop()

    for frame, text, value in [
        ("build", "layer.name.value()", '"dense"'),
        ("build", "none.has_value()", "false"),
        ("build", "layers[0].name.has_value()", "true"),
        ("build", "link.one()", "1"),
        (None, "twice(height)", "2"),
    ]:
        assert debug.evaluate(text, frame, "repl") == value
    for frame, text in [
        ("build", "layer.area(1)"),
        ("build", "twice(link.layer->width)"),
        ("build", "layers.at(0).width"),
        (None, "area(1)"),
        (None, "twice(width)"),
        (None, "twice(this->width)"),
    ]:
        with pytest.raises(RequestFailed, match="lldb crashes when it compiles"):
            debug.evaluate(text, frame, "repl")
    assert debug.finish() == 0
    assert debug.output() == "9\n"
