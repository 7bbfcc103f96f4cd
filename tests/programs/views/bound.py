import animals
import numpy


class Cat(animals.Animal):
    pass


def main():
    dog, cat, pen, unborn = animals.adopt(), Cat(), animals.Pen(), Cat.__new__(Cat)
    array = numpy.arange(6, dtype="float32").reshape(2, 3).T
    animals.look([1, "two"], unborn, {"dog": dog}, array)  # @call
    print(dog.legs())
    return cat, pen


main()
