"""What debugpy's users have in their programs."""

import sys
import threading
import time


class Thing:
    _protected = 1


def leave(code):
    sys.exit(code)  # @exit


def ask():
    import debugpy

    for turn in range(2):
        debugpy.breakpoint()  # @asked
        print(turn)  # @after
    print("pydevd" in sys.modules)


def threads():
    for _ in range(500):
        brief = threading.Thread(target=int)
        brief.start()
        brief.join()
    lasting = threading.Thread(target=sys.stdin.readline)
    lasting.start()
    print("thread", lasting.native_id, "waits")
    lasting.join()
    sys.stdin.readline()
    print("done")  # @done


def talk():
    thing = Thing()
    print("to out")
    print("to error", file=sys.stderr)
    print("got", input(), thing._protected)  # @talked


def sleep():
    try:
        print("ready")
        time.sleep(100)
    finally:
        print("finally")


globals()[sys.argv[1]](*map(eval, sys.argv[2:]))  # @main
