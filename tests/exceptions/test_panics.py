"""The filter for Rust's panics."""

from tests.harness import toolchain
from tests.harness.markers import Source

PANICS = Source("trouble/panics.rs")


def code() -> str:
    library = toolchain.rust_library("panics", PANICS) / "libpanics.so"
    return f"import ctypes; attempt = ctypes.CDLL({str(library)!r}).attempt; attempt(0); print(attempt(0))"


def test_a_panic_stops_on_the_users_line_while_the_filter_is_on(debug):
    debug.launch(code=code(), exceptions=["rust_panic"])

    assert debug.wait_stop().reason == "exception"
    assert next(frame for frame in debug.frames() if frame.place).place == PANICS.at("divide")
    assert debug.locals("panics::divide")["divisor"] == "0"
    assert "attempt to divide by zero" in debug.output("stderr")

    debug.client.request("setExceptionBreakpoints", {"filters": []})
    assert debug.finish() == 0
    assert debug.output() == "-1\n"
