"""A library with very much debug information is read a unit at a time, and shows the same as a small one."""

import os
import signal

import pytest

from tests.harness import toolchain
from tests.harness.client import TIMEOUT
from tests.harness.markers import Source

ZOO = Source("huge/zoo.cpp")
CODE = "import zoo\nprint(zoo.visit())"


@pytest.fixture
def path():
    others = [Source(f"huge/{name}.cpp") for name in ("animal", "zebra", "keeper")]
    return [toolchain.extension("zoo", ZOO, *others)]


@pytest.fixture
def debug(new_debug, tmp_path):
    return new_debug(env={"DAP_PROXY_HUGE_BYTES": "1", "XDG_CACHE_HOME": str(tmp_path)})


@pytest.mark.beyond_lldb_18
def test_types_from_other_units_are_whole(debug, path):
    debug.launch(code=CODE, path=path, breakpoints=["zoo::feed", ZOO.at("feed_return")])

    assert debug.wait_stop().where == "zoo.cpp:feed"
    variables = debug.variables()
    assert variables["apples"]["value"] == "5"
    assert "Zebra" in variables["animal"]["type"]
    assert debug.values(variables["animal"]) == {"legs": "4", "stripes": "26"}
    assert debug.values(variables["keeper"]) == {"years": "12"}

    assert debug.resume().where == "zoo.cpp:feed_return"
    assert debug.locals()["left"] == "4"
    assert debug.finish() == 0


def test_a_method_is_found_through_the_class_that_inherits_it(debug, path):
    debug.launch(code=CODE, path=path, breakpoints=["Zebra::pairs"])

    assert debug.wait_stop().where == "animal.cpp:pairs"
    assert debug.frame().name == "zoo::Animal::pairs"
    assert debug.evaluate("legs") == "4"


def test_a_global_from_another_unit_is_found(debug, path):
    debug.run_to(ZOO.at("feed"), code=CODE, path=path)

    assert debug.evaluate("zoo::visitors + apples") == "1205"
    assert debug.step_over().where == "zoo.cpp:feed_return"
    assert debug.step_out().where == "zoo.cpp:visit"


@pytest.mark.backend("gdb")
def test_a_slow_load_is_announced(debug, path):
    debug.launch(code="import zoo\nbreakpoint()", path=path)
    debug.wait_stop()
    debugger = debug.client.family.named(debug.backend)

    os.kill(debugger, signal.SIGSTOP)
    seq = debug.client.send(
        "setBreakpoints", {"source": {"path": ZOO}, "breakpoints": [{"line": ZOO.at("feed").line}]}
    )
    started = debug.client.wait_event("progressStart")
    os.kill(debugger, signal.SIGCONT)

    assert "zoo.so" in started["title"]
    assert debug.client.wait_event("progressEnd")["progressId"] == started["progressId"]
    assert debug.client.result(seq)["breakpoints"][0]["verified"]


@pytest.mark.backend("gdb")
def test_a_killed_proxy_leaves_no_address_index_behind(new_debug, tmp_path):
    debug = new_debug(env={"TMPDIR": str(tmp_path)})
    debug.launch(code="breakpoint()")
    debug.wait_stop()
    folder = tmp_path / f"dap-proxy-{debug.client.family.named('gdb')}-address_index"
    folder.mkdir()

    debug.client.process.kill()
    debug.client.wait_event("terminated")

    assert not debug.client.family.survivors(TIMEOUT)
    assert not folder.exists()


@pytest.mark.beyond_lldb_18
def test_a_second_session_shows_the_same_from_cached_addresses(new_debug, path, tmp_path):
    for _ in range(2):
        debug = new_debug(env={"DAP_PROXY_HUGE_BYTES": "1", "XDG_CACHE_HOME": str(tmp_path)})
        debug.run_to(ZOO.at("feed_return"), code=CODE, path=path)

        assert debug.evaluate("zoo::meals + left") == "5"
        assert debug.finish() == 0
