from shapes.area import area

print(area(3))  # @call
