import collections
import ctypes
import functools
import operator
import os
import signal
import sys
import threading


def native():
    print(ctypes.CDLL(sys.argv[2]).values())


def failing_threads():
    def fail(number):
        raise ValueError(number)

    for number in range(3):
        thread = threading.Thread(target=fail, args=(number,))
        thread.start()
        thread.join()


def bystander():
    def spin():
        started.set()
        while not done:  # @spin
            turns = 1  # noqa: F841  # @turn

    started, done = threading.Event(), []
    threading.Thread(target=spin, name="spinner").start()
    started.wait()
    done.append(True)  # @bystander


def containers():
    recent = collections.OrderedDict.fromkeys(range(200))
    recent.move_to_end(0)
    numbers = list(range(1500))
    return recent, numbers  # @containers


def alarm():
    def ring(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, ring)
    try:
        os.read(os.pipe()[0], 1)  # @before_alarm
    except TimeoutError:
        print("caught")
    print("on")  # @after_alarm


def storm():
    """Timeouts strike wherever the thread is, the debugger's code included."""
    raised, caught, armed = [], 0, []

    def ring(*_):
        if armed:
            raised.append(armed.pop())
            raise (TimeoutError, SystemExit, KeyboardInterrupt)[len(raised) % 3]

    def work(number):
        return number + 1  # @storm_work

    def spin():
        armed.append(True)
        while armed:
            work(caught)

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.0007, 0.0007)
    while len(raised) < 500:
        try:
            spin()
        except (TimeoutError, SystemExit, KeyboardInterrupt):
            caught += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(len(raised), caught)  # @after_storm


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


def lifetime():
    class Noisy:
        def __del__(self):
            print("freed")

    noisy = Noisy()
    print("made")  # @lifetime
    del noisy
    print("deleted")


def generator():
    def produce():
        yield 1
        yield 2

    print(sum(produce()))


def late_output():
    with open(sys.argv[2]) as gate:  # @late
        gate.read()
    print("late")
    with open(sys.argv[2], "w") as gate:
        gate.write("survived")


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
