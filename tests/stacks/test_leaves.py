"""On arm64 a leaf function has its caller's stack pointer, and a return address may be signed."""

from tests.harness import toolchain
from tests.harness.ctypes_calls import call
from tests.harness.markers import Source

LEAF = Source("steps/leaf.cpp")


def test_a_leaf_and_its_caller_are_told_apart(debug):
    flags = ["-mbranch-protection=standard"] * toolchain.IS_ARM
    built = toolchain.library("leaf", LEAF, compiler=toolchain.Compiler("g++", "-Og"), flags=flags)
    call(debug, built / "libleaf.so", "caller(4)", LEAF.at("leaf"))

    debug.wait_stop()
    assert debug.stack()[:2] == ["leaf leaf.cpp:leaf", "caller leaf.cpp:call"]
    assert debug.frame("<module>")
    assert debug.locals("leaf") == {"inner": "2.5"}
    assert debug.locals("caller")["outer"] == "5"
    assert (
        debug.evaluate("(char)233 + 0")
        == debug.evaluate("letter + 0")
        == ("233" if toolchain.IS_ARM else "-23")
    )
    assert debug.evaluate("py 6 * 7") == "42"
    assert debug.step_over().where == "leaf.cpp:result"
    assert debug.step_out().frame.name == "caller"
    assert debug.locals()["(return) leaf"] == "{x = 2.5, y = 3.5, z = 4.5}"
    assert debug.finish() == 0
    assert debug.output() == "9\n"
