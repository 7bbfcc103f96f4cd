import sys

import core

name = input("name? ")
core.compute(len(name))
print("hello", name, sys.stdin.isatty())
sys.exit(4)
