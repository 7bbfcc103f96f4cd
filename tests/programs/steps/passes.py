"""Loops that come back to a line in each way, and threads that follow one another."""

import os
import sys
import threading
import time


def loops():
    for number in range(3):  # @header
        left = number  # @body
    while left:  # @test
        left -= 1
    left = 3
    while left: left -= 1  # fmt: skip  # noqa: E701  # @one_line


def first():
    print("first")  # @first


def second():
    print("second")


def threads():
    """The C library gives the second thread the stack, and so the ident, of the first."""
    for work in first, second:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.01)


def traced():
    """Prints the lines of `loops` as the interpreter reports them to any tracer."""

    def trace(frame, event, argument):
        if event == "line":
            print(frame.f_lineno)
        return trace

    sys.settrace(trace)
    loops()
    sys.settrace(None)


globals()[sys.argv[1]]()
