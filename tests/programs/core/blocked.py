"""Blocks in native code, without and then with the GIL, for one byte of a FIFO each."""

import os
import sys

import core


def wait(fd):
    label = "waiting"
    core.block(fd)  # @without_gil
    core.block_with_gil(fd)  # @with_gil
    print(label, "is over")


wait(os.open(sys.argv[1], os.O_RDONLY))  # @main
