"""Prints random views of arrays, and stops with them."""

import json
import random
import sys

import arrays
import numpy

choose = random.Random(int(sys.argv[1]))
NATIVE = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def view(dtype):
    shape = [choose.randrange(1, 5) for _ in range(choose.randrange(4))]
    numbers = [choose.uniform(0, 120) for _ in range(int(numpy.prod(shape)))]
    array = numpy.array(numbers).reshape(shape)
    kind = numpy.dtype(dtype).kind
    array = numpy.asarray({"c": array * (1 - 2j), "b": array > 60, "u": array}.get(kind, array - 60)).astype(
        dtype
    )
    array = array.transpose(choose.sample(range(len(shape)), len(shape)))
    return array[(..., *(slice(choose.choice([None, 1]), None, choose.choice([1, 2, -1])) for _ in shape))]


def facts(array, unit):
    strides = tuple(stride // unit for stride in array.strides)
    items = [[list(index), str(item)] for index, item in numpy.ndenumerate(array)]
    return {"dtype": array.dtype.name, "shape": str(array.shape), "strides": str(strides), "items": items}


native = [view(dtype) for dtype in NATIVE * 2]
every = [*native, view(">i4"), view(">f8"), view(">c8"), numpy.zeros((0, 3))]
huge = numpy.zeros(1 << 28, "f4")
huge[-1] = 7
print(
    json.dumps([[facts(each, 1) for each in every], [facts(each, each.itemsize) for each in native]]),
    flush=True,
)
arrays.look(every, [each.__dlpack__() for each in native], huge)  # @call
