import sys

from numba import njit, objmode

DEBUG = "bare" not in sys.argv


def report(value):
    print(value)  # @report


@njit(debug=DEBUG)
def square(value):
    result = value * value  # @square
    return result  # @square_return


@njit(debug=DEBUG)
def total(count):
    running = 0  # @total
    for index in range(count):  # @loop
        running += square(index)  # @add
    with objmode():
        report(running)
    return running


total(1)  # @first
total(4)  # @second
print("done")  # @last
