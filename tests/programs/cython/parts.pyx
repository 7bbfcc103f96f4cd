cdef class Tally:
    cdef long sum

    cdef long _add(self, long amount) except -1:
        self.sum += amount  # @private
        return self.sum

    @staticmethod
    def zero():
        return 0

    def add(self, amount):  # @add_def
        return self._add(amount)  # @add

    cpdef long twice(self):  # @twice_def
        return self.sum * 2


def add(one, other):
    return one + other
