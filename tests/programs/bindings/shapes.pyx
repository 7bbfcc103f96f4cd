cdef extern from *:
    """
    static volatile int sink;
    """
    int sink


def scale(int value, int factor):
    global sink
    sink = value  # @function
    return value * factor


def apply(callback, int value):
    global sink
    sink = value  # @apply
    result = callback(value)  # @apply_call
    sink = 0  # @apply_after
    return result + 1


cdef class Counter:
    cdef int current

    def __init__(self, int start):
        self.current = start  # @constructor

    def add(self, int amount):
        self.current += amount  # @method
        return self.current

    @property
    def total(self):
        return self.current  # @property

    def __add__(self, Counter other):
        return self.current + other.current  # @plus

    def __getitem__(self, int index):
        return self.current + index  # @index

    def __iter__(self):
        global sink
        sink = 5  # @iter
        return self

    def __next__(self):
        self.current += 1  # @next
        return self.current
