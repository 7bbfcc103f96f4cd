"""Prints NumPy's statistics of random views, and stops with them in Python, in C++, and by crashing."""

import json
import random
import sys

import numpy
import probe

choose = random.Random(int(sys.argv[1]))
numbers = numpy.random.default_rng(int(sys.argv[1]))


def view(dtype):
    shape = [choose.choice([2, 3, 7, 40]) for _ in range(choose.randrange(1, 4))]
    array = (numbers.normal(50, 15, shape).clip(0, 120) - 60 * (dtype[0] != "u")).astype(dtype)
    for odd in (numpy.nan, numpy.inf, -numpy.inf) if array.dtype.kind == "f" else ():
        array[numbers.random(shape) < choose.choice([0, 0.1])] = odd
    array = array[tuple(slice(None, None, choose.choice([1, 1, -1, 2]) if size > 2 else 1) for size in shape)]
    array = array.transpose(choose.sample(range(array.ndim), array.ndim))
    return numpy.broadcast_to(array, (2, *array.shape)) if choose.random() < 0.2 else array


def facts(array):
    finite = array[numpy.isfinite(array)]
    found = {"min": finite.min(), "max": finite.max(), "mean": finite.mean(dtype="f8")} if finite.size else {}
    if array.dtype.kind == "f":
        found |= {"nan": numpy.isnan(array).sum(), "inf": numpy.isinf(array).sum()}
    return {name: str(value) for name, value in found.items()}


def main():
    views = [view(dtype) for dtype in ["i1", "u2", "i8", ">i4", "f2", "f4", "f4", "f8", "f8", ">f4"] * 2]
    square = numpy.zeros((1000, 1000), "f4")
    square[617, 803] = numpy.nan
    large = numpy.ones((2, 1 << 20))
    cube = numpy.arange(24).reshape(2, 3, 4)
    words = numpy.array(["a", "héllo"])
    frozen = numpy.frombuffer(b"ab", "u1")
    print(json.dumps([facts(each) for each in views]), flush=True)
    getattr(probe, sys.argv[2])(views)  # @call
    print(cube[1, 2].tolist(), words.tolist())
    return square, large, frozen


main()
