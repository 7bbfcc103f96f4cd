"""Crosses the boundary in both directions for ever, and checks each result."""

import core


def helper(n):
    return core.compute(n)


n = 0  # @start
while True:
    n += 1
    result = core.apply(helper, n)
    assert result == 2 * n + 1
