import select
import signal
import sys

import core

signal.signal(signal.SIGINT, signal.default_int_handler)
name = input("name? ")
try:
    core.compute(len(name))  # @compute
    print("waiting for Ctrl-C", flush=True)
    # CPython overlooks a signal that comes just before a call that blocks for good.
    while not select.select([0], [], [], 0.1)[0]:
        pass
except KeyboardInterrupt:
    print("interrupted", name, sys.stdin.isatty(), sys.stdout.isatty())
    sys.exit(4)
