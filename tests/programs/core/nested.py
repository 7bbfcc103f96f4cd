import sys

import core


def descend(level):
    if level == 0:
        return core.compute(level)  # @bottom
    return relay(level)  # @descend


def relay(level):
    return core.apply(descend, level - 1)  # @relay


print(descend(int(sys.argv[1])))  # @main
