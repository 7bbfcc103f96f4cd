"""Waits for a byte of input in the way that the first argument names, and computes, several times."""

import sys

import core


def work(n):
    return core.compute(n)  # @work


def wait(way):
    if way == "python":
        print("blocked in Python", flush=True)
        return sys.stdin.buffer.raw.read(1)  # @read
    getattr(core, way)(0)  # @native


for turn in range(int(sys.argv[2])):
    wait(sys.argv[1])  # @wait
    print("result", work(20 + turn), flush=True)
