import sys

import loaders


def increment(value):
    return value + 1  # @callback


def main(scale, apply, callback):
    product = scale(6, 7)  # @function
    applied = apply(callback, 5)  # @apply
    print(product, applied)


library, as_callback = getattr(loaders, sys.argv[1])()
main(library.scale, library.apply, as_callback(increment))  # @main
