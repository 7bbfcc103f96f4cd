"""Runs a module as `python -m` does, below a line with a breakpoint and beside a loaded extension.

Usage: driver.py FOLDER_OF_THE_EXTENSION MODULE [ARGUMENT...]
"""

import runpy
import sys


def main():
    sys.path[0] = sys.argv[1]
    __import__("idle")
    sys.path[0] = ""
    del sys.argv[:2]
    if not sys.argv:
        print("never")  # @never
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
