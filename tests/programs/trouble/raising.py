import contextlib
import os
import sys
import time

import errors


def attempt(function, *arguments):
    try:
        function(*arguments)  # @attempt
    except Exception:
        return


def fail():
    raise KeyError(f"from {'python'.title()}")  # @fail


def throws():
    shelf = errors.Shelf()
    print(list(shelf))
    attempt(errors.relay, fail)
    attempt(errors.pick, "no number")
    attempt(errors.buy, 3)  # @buy
    attempt(errors.pick, 5)
    attempt(errors.buy, 4)
    attempt(errors.pick, 6)


def origins():
    attempt(errors.buy, 3)
    attempt(errors.imitate)
    attempt(errors.buy_and_tidy)
    attempt(errors.wrap)
    attempt(errors.on_worker)


def uncaught():
    index = 5
    errors.relay(lambda: errors.pick(index))  # @uncaught


def unhandled():
    attempt(fail)
    with contextlib.suppress(KeyError), contextlib.ExitStack() as stack:
        stack.callback(fail)


def storm():
    start = time.monotonic()
    for _ in range(20_000):
        attempt(errors.buy, 3)
    print(time.monotonic() - start, flush=True)
    errors.buy(3)


def storm_then_calm():
    for _ in range(35):
        attempt(errors.buy, 3)
    # Longer than recording rests.
    time.sleep(6)
    errors.pick(5)


def forked():
    child = os.fork() or attempt(errors.buy, 3) or os._exit(9)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    errors.pick(5)


globals()[sys.argv[1]]()  # @main
