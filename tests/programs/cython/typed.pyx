from libcpp.vector cimport vector

LIMIT = 2
cdef int hidden = 40


cdef struct Point:
    int x
    double y


cdef class Counter:
    cdef int count
    cdef object label

    def __init__(self):
        self.count, self.label = 5, "five"


def visit(items, double[:, :] table):
    cdef int index = -7
    cdef double[:] row = table[1]
    cdef Point point = Point(3, 0.5)
    cdef int[3] triple = [1, 2, 3]
    cdef vector[int] numbers = [4, 5]
    cdef Counter counter = Counter()
    for item in items:
        print(item, flush=True)  # @item
    return index + hidden + row[0] + point.x + triple[0]
