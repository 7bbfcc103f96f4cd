cimport cython
from libcpp.string cimport string

cdef enum Color:
    RED, GREEN


@cython.cdivision(True)
def compare(bytes given):
    cdef int index = -7, two = 2
    cdef char* pointer = given
    cdef string text = given
    cdef char letter = pointer[0]
    cdef bint flag = True
    cdef Color color = GREEN
    cdef int* one = &index
    cdef int* same = &index
    print((index // two, index % two, index / two, pointer == b"hi", text == "hi", text.size()))
    print((letter == b"h", letter in b"ah", flag is True, one is same, color == GREEN), flush=True)
    return index  # @end
