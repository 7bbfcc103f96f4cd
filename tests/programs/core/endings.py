import os
import signal
import sys

import core


def crash():
    label = "about to crash"
    print(core.crash(), label)  # @crash


def throw():
    raise ValueError("no good")  # @raise


def interrupt():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        print("interrupted")


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def ask():
    breakpoint()  # @breakpoint
    print("asked")  # @after_breakpoint


signal.signal(signal.SIGINT, signal.default_int_handler)
globals()[sys.argv[1]]()  # @main
