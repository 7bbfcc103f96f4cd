import ctypes
import sys

measure = ctypes.CDLL(sys.argv[1]).measure
print(measure(1))  # @call
