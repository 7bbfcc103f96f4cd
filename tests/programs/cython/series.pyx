cdef int square(int value):
    cdef int result = value * value  # @square
    return result  # @square_return


def total(int count, report):
    cdef int running = 0  # @total
    cdef int index
    for index in range(count):  # @loop
        running += square(index)  # @add
    label = "sum"  # @label
    report(label, running)  # @report
    return running  # @return
