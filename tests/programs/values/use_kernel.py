import ctypes
import os
import sys
import warnings

import numpy

kernel = ctypes.CDLL(sys.argv[1])
x, limit = "the script's", 5


def scale():
    out = numpy.array([1.0, 2.0, numpy.nan, 4.0])
    kernel.scale(ctypes.c_void_p(out.ctypes.data), 4)
    print(sys.getrefcount(out))


def share():
    label = "mine"
    kernel.share()  # @share
    return label


def returns():
    kernel.returns()


def count():
    kernel.count_twice(int(sys.argv[3]))


def invalid():
    warnings.simplefilter("ignore")
    given = numpy.array([numpy.nan, 1.0]) + 1
    print(given.astype(int), given < 1, float("inf") * 0, float("nan") < 1)
    kernel.invalid.restype = ctypes.c_double
    made = kernel.invalid(ctypes.c_double(0), ctypes.c_double(given[0]))  # @native
    for _ in range(3):
        ratio = numpy.zeros(100_000) / 0  # @numpy
    if not os.fork():
        os._exit(int(numpy.isfinite(float("inf") * 0)))
    print(numpy.array(made).tobytes(), ratio[:1].tobytes(), os.wait()[1])


def many_nans():
    kernel.many_nans.restype = ctypes.c_double
    print(kernel.many_nans(ctypes.c_double(0)))


def nans_on_request():
    kernel.many_nans.restype = ctypes.c_double
    while sys.stdin.readline():
        print(kernel.many_nans(ctypes.c_double(0)), flush=True)


def divide_integers():
    kernel.quotient(1, 0)


globals()[sys.argv[2]]()
