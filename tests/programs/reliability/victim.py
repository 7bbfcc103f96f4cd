"""Passes every place where a fault may find it. Each wait is for one byte of the FIFO that it is given."""

import os
import sys

import core

gate = os.open(sys.argv[1], os.O_RDONLY)
os.dup2(os.pipe()[0], 50)


def spin():
    print("evaluating", flush=True)
    while True:
        os.sched_yield()


def wait():
    print("waiting", flush=True)
    os.read(gate, 1)


def main():
    wait()
    total = core.compute(20)  # @python
    core.block(gate)
    os.read(gate, os.write(1, b"pausing\n") // 8)  # @pause
    print("result", total + core.compute(0), flush=True)


main()
