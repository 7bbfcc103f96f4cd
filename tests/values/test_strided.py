"""Reading strided arrays, on this process's own memory and against NumPy."""

import ctypes
import random

import numpy
import pytest

from dap_proxy.process.memory import Memory
from dap_proxy.values import dtypes
from dap_proxy.values.arrays import Array


class OwnMemory(Memory):
    def __init__(self, array):
        self.span = range(*numpy.lib.array_utils.byte_bounds(array))

    def read_some(self, address, size):
        assert address in self.span and address + size - 1 in self.span
        return ctypes.string_at(address, size)


def described(array):
    is_big = array.dtype.byteorder == ">"
    place = array.shape, array.strides, "cpu", array.ctypes.data
    return Array(array.dtype.name, *place, strides_in_bytes=True, is_big_endian=is_big)


def random_view(choose):
    dtype = choose.choice(["i1", ">u2", "i8", "f2", ">f4", "f8"])
    shape = choose.choice([(5,), (300, 700), (4, 5, 6), (2, 70_000), (3, 2, 2, 3)])
    # A field of a record has strides that are no multiple of its size.
    array = numpy.zeros(shape, [("other", choose.choice(["V0", "V3"])), ("field", dtype)])["field"]
    array[...] = numpy.random.default_rng(choose.randrange(99)).uniform(0, 100, shape)
    array = array[tuple(slice(choose.randrange(2), None, choose.choice([1, 1, 2, 650, -1])) for _ in shape)]
    array = array.transpose(choose.sample(range(array.ndim), array.ndim))
    return numpy.broadcast_to(array, (3, *array.shape)) if choose.random() < 0.2 else array


@pytest.mark.parametrize("seed", range(60))
def test_windows_and_statistics(seed):
    choose = random.Random(seed)
    array = random_view(choose)
    window = [range(size)[choose.randrange(size) :: choose.choice([1, 3])][:40] for size in array.shape]

    assert list(described(array).read(OwnMemory(array), window)) == array[numpy.ix_(*window)].ravel().tolist()
    *_, found = described(array).tally(OwnMemory(array))
    assert (found.finite, found.low, found.high) == (array.size, array.min(), array.max())
    assert found.mean == pytest.approx(array.mean(dtype="f8"))


@pytest.mark.parametrize("name", ["f4", "f8"])
@pytest.mark.parametrize("seed", range(10))
def test_floats_that_are_not_finite_are_only_counted(name, seed):
    choose = numpy.random.default_rng(seed)
    array = choose.choice([-2.5, 0.125, 7, numpy.nan, numpy.inf, -numpy.inf], choose.integers(1, 40)).astype(
        name
    )
    *_, found = described(array).tally(OwnMemory(array))

    finite = array[numpy.isfinite(array)].tolist()
    assert (found.nan, found.infinite) == (numpy.isnan(array).sum(), numpy.isinf(array).sum())
    assert (found.low, found.high) == (min(finite, default=None), max(finite, default=None))
    assert found.mean * len(finite) == pytest.approx(sum(finite))


def test_a_mean_whose_sum_overflows():
    array = numpy.array([1e308, 1e308, numpy.nan, -numpy.inf])
    *_, found = described(array).tally(OwnMemory(array))

    assert found.text(dtypes.named("float64")) == "min=1e+308 max=1e+308 mean=1e+308 nan=1 inf=1"


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e5m2", "float8_e4m3fn", "complex64"])
def test_an_element_reads_as_it_was_set(name):
    dtype = dtypes.named(name)

    texts = [dtype.text(dtype.decode(dtype.encode(it))[0].real) for it in (-1.5, 0, numpy.nan)]
    assert texts == ["-1.5", "0.0", "nan"]
