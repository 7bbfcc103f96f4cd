"""The filter for Rust's panics."""

from tests.harness import toolchain
from tests.harness.markers import Source

PANICS = Source("trouble/panics.rs")


def code(calls: str = "attempt = library.attempt; attempt(0); print(attempt(0))") -> str:
    library = toolchain.rust_library("panics", PANICS) / "libpanics.so"
    return f"import ctypes; library = ctypes.CDLL({str(library)!r}); {calls}"


def test_a_panic_stops_on_the_users_line_while_the_filter_is_on(debug):
    debug.launch(code=code(), exceptions=["rust_panic"])

    assert debug.wait_stop().reason == "exception"
    assert next(frame for frame in debug.frames() if frame.place).place == PANICS.at("divide")
    assert debug.locals("panics::divide")["divisor"] == "0"
    assert "attempt to divide by zero" in debug.stop.event["description"]

    debug.client.request("setExceptionBreakpoints", {"filters": []})
    assert debug.finish() == 0
    assert debug.output() == "-1\n"


def test_the_stop_has_the_message(debug):
    debug.launch(code=code("library.each_kind()"), exceptions=["rust_panic"])

    for message in (
        "index out of bounds: the len is 3 but the index is 7",
        "größe: ParseIntError { kind: InvalidDigit }",
        "owned",
        "Rust code has panicked with a value that is no text.",
    ):
        stop = debug.resume() if debug.stop else debug.wait_stop()
        assert debug.client.request("exceptionInfo", {"threadId": stop.thread})["description"] == message
