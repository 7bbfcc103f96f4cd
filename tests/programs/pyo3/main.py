import shapes

size = shapes.area(6, 7)  # @area
counter = shapes.Counter(size)  # @new
counter.add(5)  # @add
length = len(counter)  # @len
print(counter.count, length)  # @get
