import core
import numpy


def main(items, array):
    size = len(items)  # @len
    total = numpy.add(array, array)  # @numpy
    text = f"{size:>4}".encode()  # @format
    value = core.compute(size)  # @compute
    print(size, total, text, value)  # @print


main([1, 2], numpy.arange(3))
