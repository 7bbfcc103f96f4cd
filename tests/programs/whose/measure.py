import ctypes
import sys

measure = ctypes.CDLL(sys.argv[1]).measure  # @load
print(measure(1))  # @call
print(measure(2))  # @again
print("done")  # @last
