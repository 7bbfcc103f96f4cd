import collections
import ctypes
import functools
import operator
import os
import sys
import threading


def native():
    print(ctypes.CDLL(sys.argv[2]).values())


def containers():
    recent = collections.OrderedDict.fromkeys(range(200))
    recent.move_to_end(0)
    numbers = list(range(1500))
    return recent, numbers  # @containers


def gil_taken():
    """A thread takes the GIL during a stop and keeps it, all in one line and so without parking."""
    libc, byte, log = ctypes.PyDLL(None), ctypes.create_string_buffer(1), []
    take, give = (os.open(path, os.O_RDONLY) for path in sys.argv[2:])
    started = threading.Lock()
    started.acquire()
    calls = [
        functools.partial(*call)
        for call in (
            [started.release],
            [os.read, take, 1],
            [libc.write, 1, b"taken\n", 6],
            [libc.read, give, byte, 1],
        )
    ]
    thread = threading.Thread(target=list, args=[map(operator.methodcaller("__call__"), calls)])
    thread.start()
    started.acquire()
    thread.join()  # @gil_taken
    print(log)


globals()[sys.argv[1]]()
