"""Runs in both languages until the file named by its argument exists."""

import os
import sys
import time

import core


def spin(flag):
    print(f"spinning {os.getpid()}", flush=True)
    while not os.path.exists(flag):
        core.compute(1)  # @body
        time.sleep(0.002)


spin(sys.argv[1])  # @main
print("done")
