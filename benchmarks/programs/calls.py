import sys

import small


def main(count):
    total = 0
    for index in range(count):
        total = small.add(total, index)  # @call
    return total


main(int(sys.argv[1]))
