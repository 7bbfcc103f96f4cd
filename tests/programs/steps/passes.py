"""Small cases for the events that the agent gets from Python. The first argument names one."""

import itertools
import os
import runpy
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


def spin(turns):
    for turns[0] in itertools.count(): pass  # fmt: skip  # noqa: E701


def spinning():
    turns = [0]
    threading.Thread(target=spin, args=[turns], daemon=True).start()
    while not turns[0]:
        time.sleep(0.01)
    print("spinning")  # @spinning


def comprehensions():
    times = [time.thread_time()]
    sum([number for number in range(1_000_000)])
    times.append(time.thread_time())  # @between
    times.append(time.thread_time())
    sum([number for number in range(1_000_000)])
    times.append(time.thread_time())  # @after
    print((times[3] - times[2]) / (times[1] - times[0]))


def relative():
    """cProfile and other runners compile a script under the name that they were given."""
    os.chdir(os.path.dirname(__file__))
    work = runpy.run_path("passes.py", run_name="copy")["first"]
    os.chdir("/")
    print("moved")  # @moved
    work()


def late_import():
    print(flush=True)
    input()
    import subprocess

    print(flush=True)
    input()
    subprocess.run([sys.executable, __file__, "first"], env={"PATH": "/bin"}, check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
