import core

size = len([1, 2])  # @len
value = core.compute(size)  # @compute
print(value)  # @print
