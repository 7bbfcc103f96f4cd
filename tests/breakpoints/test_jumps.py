"""A breakpoint on a line that only jumps, which gcc gives one address for each way of getting there."""

from tests.harness import toolchain
from tests.harness.markers import Source

JUMPS = Source("steps/jumps.c")


def test_it_stops_once_whichever_half_of_the_condition_holds(debug):
    command = [toolchain.tool("gcc"), "-g", "-O0", "-shared", "-fPIC", JUMPS, "-o", "libjumps.so"]
    folder = toolchain.cached("libjumps", [JUMPS], command, lambda at: toolchain.run(*command, cwd=at))
    library = folder / "libjumps.so"
    calls = [f"choose({a}, 1, CFUNCTYPE(c_int)(lambda: {b}))" for a, b in ((1, 0), (0, 0), (0, 1))]
    code = ["from ctypes import *", f"choose = CDLL({str(library)!r}).choose", *calls]

    debug.run_to(JUMPS.at("goto"), code=code)

    assert debug.locals()["failed"] == "1"
    debug.resume()
    assert debug.locals()["failed"] == "0"
    assert debug.finish() == 0
