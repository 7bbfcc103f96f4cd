"""Eight threads pass one Python line and one native line, each time with a ticket of its own."""

import ctypes
import sys
import threading

library, rounds = sys.argv[1], int(sys.argv[2])
without_gil, with_gil = ctypes.CDLL(library).tally, ctypes.PyDLL(library).tally
start, counts = threading.Barrier(8), []


def work(number):
    tally = with_gil if number % 2 else without_gil
    start.wait()
    for ticket in range(number * rounds, (number + 1) * rounds):
        count = tally(ticket)  # @python
        counts.append(count)  # @python_edited


threads = [threading.Thread(target=work, args=[number]) for number in range(8)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(len(counts), max(counts))
