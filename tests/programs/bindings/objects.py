import shapes  # @import


def increment(value):
    return value + 1  # @callback


def main():
    seen = [shapes.scale(6, 7)]  # @function
    counter = shapes.Counter(10)  # @constructor
    seen.append(counter.add(5))  # @method
    seen.append(counter.total)  # @property
    seen.append(counter + counter)  # @plus
    seen.append(counter[2])  # @index
    for item in counter:  # @loop
        seen.append(item)  # @loop_body
        if len(seen) == 7:
            break
    if hasattr(shapes, "apply"):  # @loop_end
        seen.append(shapes.apply(increment, 5))  # @apply
    if hasattr(shapes, "measure"):
        seen.append(shapes.measure(square, 5))  # @measure
    if hasattr(shapes, "negate"):
        seen.append(shapes.negate(8))  # @lambda
        seen.append(shapes.count(large, 9))  # @large
    print(seen)


class Square(getattr(shapes, "Shape", object)):
    def area(self, side):
        return side * side  # @override


square = Square()
large = list(range(200_000))
main()  # @main
