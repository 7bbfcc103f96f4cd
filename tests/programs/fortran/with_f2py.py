import grid
import numpy

values = numpy.arange(6.0).reshape(3, 2).T
total = grid.norm(values)  # @call
print(total)  # @after
