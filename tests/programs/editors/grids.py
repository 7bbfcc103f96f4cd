import numpy


def main():
    y, x = numpy.mgrid[-3:3:700j, -3:3:700j]
    field = numpy.stack([numpy.sin(x * y), x * y]).astype("float32")
    field[0, 417, 503] = numpy.nan
    photo = numpy.zeros((3, 40, 60), "uint8")
    photo[0] = 255
    huge = numpy.zeros((1 << 14, 1 << 14), "float32").T
    huge[0, 1] = 7
    field[0, 417, 504] = 0.25  # @before
    return field, photo, huge  # @after


main()
