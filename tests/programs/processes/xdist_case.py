import core


def test_compute():
    n = 20
    assert core.compute(n) == 41  # @work
