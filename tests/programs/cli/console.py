import signal
import sys

import core

signal.signal(signal.SIGINT, signal.default_int_handler)
name = input("name? ")
try:
    core.compute(len(name))  # @compute
    input("waiting for Ctrl-C")
except KeyboardInterrupt:
    print("interrupted", name, sys.stdin.isatty(), sys.stdout.isatty())
    sys.exit(4)
