"""Its global is finalized at the exit only if nothing else holds the module's frame, functions or classes."""

import sys


class Noisy:
    def __del__(self, write=sys.stdout.write):
        write("freed\n")


def last(noisy):
    if "fail" in sys.argv:  # @inside
        raise ValueError(noisy)
    return noisy


noisy = Noisy()
last(noisy)  # @last
