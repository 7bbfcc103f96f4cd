import ctypes
import os
import sys
import threading
import time

import small

# Frames of one language in a row. With fewer, the deepest stack would pass CPython's C recursion limit.
RUN = 25
PR_SET_PTRACER = 0x59616D61


def start_threads(size):
    never = threading.Event()
    for _ in range(size):
        threading.Thread(target=never.wait, daemon=True).start()


def threads(size):
    start_threads(size)
    small.add(1, 2)


def climb(frames, rounds):
    if frames > 2:
        return climb(frames - 1, rounds)
    if rounds == 0:
        return small.add(1, 2)
    return small.descend(RUN, lambda: climb(RUN, rounds - 1))


def stack(size):
    sys.setrecursionlimit(size + 1000)
    climb(0, -(-size // (2 * RUN)))


def long_list(size):
    items = list(range(size))
    return len(items)  # @filled


def output(size):
    for index in range(size):
        print(f"line {index} of the output, about as long as a line of a training log")
    print("the end", flush=True)
    return size  # @printed


def loop(size):
    total = 0
    for index in range(size):
        total += index  # @hot
    return total


def serve(size):
    # Under Yama, this admits the debuggers that the benchmark starts.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)
    start_threads(size)
    print("ready", flush=True)
    while True:
        small.add(1, 2)
        time.sleep(0.005)


def main(case, size):
    cases = {"threads": threads, "stack": stack, "list": long_list, "output": output, "loop": loop}
    cases |= {"serve": serve, "vector": small.fill, "spin": small.spin}
    cases[case](size)  # @before


main(sys.argv[1], int(sys.argv[2]))
