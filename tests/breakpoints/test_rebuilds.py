"""The debugger shows the library that the program has loaded, whatever file has its name by now."""

import pytest

from tests.harness import toolchain
from tests.harness.markers import Source

SOURCE = Source("breakpoints/rebuilt.cpp")
CODE = """
import _ctypes, ctypes
library = ctypes.CDLL("./rebuilt.so")
breakpoint()
print(library.work(20), library.more(3))
_ctypes.dlclose(library._handle)
"""


@pytest.fixture
def build(tmp_path):
    def build(*flags):
        toolchain.run(*toolchain.GCC.command, "-shared", *flags, SOURCE, "-o", tmp_path / "rebuilt.so")

    build()
    return build


def launch(new_debug, tmp_path, *breakpoints):
    debug = new_debug(env={"XDG_CACHE_HOME": str(tmp_path)})
    debug.launch(code=CODE, cwd=tmp_path, breakpoints=breakpoints)
    debug.wait_stop()
    return debug


def shows_the_first_build(debug):
    assert debug.resume().where == "rebuilt.cpp:work"
    assert debug.locals() == {"number": "20", "sum": "21", "zero": "0"}
    assert debug.resume().where == "rebuilt.cpp:more"
    assert debug.evaluate("pair.second") == "6"
    assert debug.finish() == 0
    assert debug.output() == "42 9\n"
    assert "never bound" not in debug.output("console")


@pytest.mark.parametrize("is_read", [False, True], ids=["before its symbols are read", "after"])
def test_a_library_is_rebuilt_during_the_session(new_debug, build, tmp_path, is_read):
    places = [SOURCE.at("work"), SOURCE.at("more")]
    debug = launch(new_debug, tmp_path, *places[:is_read])

    build("-DSECOND_BUILD")
    added = debug.set_breakpoints(SOURCE, *places)[1]

    assert added["verified"]
    assert "has been rebuilt" in added["message"]
    shows_the_first_build(debug)

    build()
    shows_the_first_build(launch(new_debug, tmp_path, *places))


def test_cached_breakpoints_outlast_the_loading_of_symbols(new_debug, build, tmp_path):
    places = [SOURCE.at("work"), SOURCE.at("more")]
    shows_the_first_build(launch(new_debug, tmp_path, *places))
    debug = launch(new_debug, tmp_path, *places)

    build("-DSECOND_BUILD")

    shows_the_first_build(debug)
