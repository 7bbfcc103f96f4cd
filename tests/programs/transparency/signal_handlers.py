import os
import signal
import sys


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


def handler():
    def note(*_):
        print("handled")  # @handled

    signal.signal(signal.SIGUSR1, note)
    print("armed")  # @armed


globals()[sys.argv[1]]()
