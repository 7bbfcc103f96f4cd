"""Visits a binary tree many times, each node in one language or the other. Node N has children 2N and 2N+1.

With --record the Python lines report themselves as the C++ lines always do.
"""

import ctypes
import os
import sys


def visit(node):
    total = node
    total += VISITORS[node % 2](2 * node) if node < 8 else 0
    total += VISITORS[node // 2 % 2](2 * node + 1) if node < 8 else 0
    return total  # @return


def main(node):
    total = 0  # @start
    for turn in range(120):
        total += VISITORS[turn % 2](1)
    print("total", total)


def record(frame, event, _):
    if event == "line" and frame.f_code.co_filename == __file__:
        os.write(1, f"walk.py {frame.f_lineno} {frame.f_locals['node']}\n".encode())
    return record


library = ctypes.CDLL(sys.argv[1])
library.visit.argtypes, library.visit.restype = [ctypes.c_long], ctypes.c_long
callback = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(visit)
library.connect_to(callback)
VISITORS = [visit, library.visit]
if "--record" in sys.argv:
    sys.settrace(record)
main(0)
