import core


def test_compute():
    assert core.compute(2) == 5  # @assert
