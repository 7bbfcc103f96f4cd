"""Only the children load the extension."""

import multiprocessing
import sys


def work(number):
    import core

    print("result", core.compute(number))  # @work


if __name__ == "__main__":
    print(sys.argv[1:])
    for number, method in enumerate(["fork", "spawn"], 1):
        child = multiprocessing.get_context(method).Process(target=work, args=[number])
        child.start()
        child.join()
    sys.exit(7)
