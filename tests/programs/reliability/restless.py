"""Two threads cross the boundary and check each result, until the FIFO has a byte."""

import select
import signal
import sys
import threading

import core

signal.signal(signal.SIGUSR1, lambda *_: None)
wrong = []


def helper(n):
    return core.compute(n)  # @helper


def work(gate):
    n = 0
    while not select.select([gate], [], [], 0.001)[0]:
        n += 1  # @turn
        if core.apply(helper, n) != 2 * n + 1:
            wrong.append(n)


with open(sys.argv[1]) as gate:
    thread = threading.Thread(target=work, args=[gate])
    thread.start()
    work(gate)
    thread.join()
print(wrong or "sound")
