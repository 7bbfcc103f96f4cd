squares = [number * number for number in range(4)]  # @list
total = sum(square for square in squares)  # @generator
print(total)  # @end
