"""One array with a NaN that its own `repr` hides, in each kind of holder."""

import collections
import dataclasses
import sys
import types

import numpy
import probe

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Batch:
    data: object
    secret: int = dataclasses.field(default=1, repr=False)


@dataclasses.dataclass
class Own:
    data: object

    def __repr__(self):
        return "its own"


def main():
    array = numpy.zeros(2000)
    array[1000] = numpy.nan
    cycle = [array]
    cycle.append(cycle)
    holders = [
        collections.OrderedDict(weight=array),
        collections.deque([array]),
        Pair(array, 1j),
        Batch(array),
        types.SimpleNamespace(data=(array,)),
        [array, Own(array)],
        cycle,
    ]
    count = sys.getrefcount(array)
    print(sys.getrefcount(array) - count)  # @log
    probe.hold(holders)  # @call


main()
