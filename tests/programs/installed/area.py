def area(side):
    result = side * side  # @area
    return result
