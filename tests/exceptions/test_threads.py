"""Exceptions on other threads than the main one."""

import pytest

from tests.harness.markers import Source

FAILING_THREADS = Source("trouble/failing_threads.py")


@pytest.mark.backend("gdb")
def test_every_threads_uncaught_exception_stops(debug):
    debug.launch(FAILING_THREADS, "failing_threads", exceptions=["uncaught"])

    stops = [debug.wait_stop(), debug.resume(), debug.resume()]

    assert [stop.event["description"] for stop in stops] == ["0", "1", "2"]
