"""There are two files with this very text."""


def forward(number):
    return number + 1  # @forward


def other():
    return 0  # @other
