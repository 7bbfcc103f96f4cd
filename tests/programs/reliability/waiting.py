"""A thread reaches a native line while the main thread is at a Python stop, or many run at the exit."""

import ctypes
import os
import sys
import threading

library = ctypes.CDLL(sys.argv[1])


def hit():
    gate = os.open(sys.argv[3], os.O_RDONLY)
    inside = os.pipe()
    thread = threading.Thread(target=library.tally_later, args=[inside[1], gate, 5])
    thread.start()
    os.read(inside[0], 1)
    thread.join()  # @join
    library.tally(6)


def leave():
    for _ in range(8):
        threading.Thread(target=library.tally_for_ever, daemon=True).start()
    os._exit(7)


globals()[sys.argv[2]]()
