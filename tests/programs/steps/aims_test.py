from aims import Box, outer


def test_sum():
    box = Box()
    assert outer(box.get(1)) == 2  # @assertion
