import os
import socket
import sys
import threading
from unittest import mock


def mocks():
    import twin_a

    names = ["json.dumps", "json.loads", "os.getpid", "os.stat", "threading.current_thread", "builtins.open"]
    patches = [mock.patch(name) for name in names]
    stand_ins = [patch.start() for patch in patches]
    breakpoint()
    twin_a.forward(1)  # @mocked
    mock.patch.stopall()
    print([each.call_count for each in stand_ins])


def close_range():
    os.closerange(3, 4096)
    print(os.open(os.devnull, os.O_RDONLY))  # @closed


def close_each():
    ours, theirs = socket.socketpair()  # @paired
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 100:
            os.dup2(theirs.fileno(), fd)
    theirs.send(b"ours")  # @replaced
    print(ours.recv(100))


def low_limit():
    numbers = [1]
    sys.setrecursionlimit(30)
    breakpoint()
    print(numbers, sys.getrecursionlimit())  # @limited


def bottomless():
    def sink():
        sink()

    def drown():
        try:
            sink()
        except RecursionError:
            print("caught")  # @drowned

    drown()
    thread = threading.Thread(target=drown)
    thread.start()
    thread.join()


def own_tracer():
    def tracer(frame, event, argument):
        return None

    sys.settrace(tracer)
    breakpoint()
    print("stepped")  # @stepped
    breakpoint()
    print(sys.gettrace() is tracer)


globals()[sys.argv[1]]()
