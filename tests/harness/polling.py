"""Waits for what no event tells."""

import time

from tests.harness.client import TIMEOUT


def wait_for(probe, what):
    deadline = time.monotonic() + TIMEOUT
    while not probe():
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.01)
