"""Has data that is lost if it is killed outright."""

import atexit
import ctypes
import signal
import subprocess
import sys
import threading
import time

library, way = sys.argv[1:]
buffered = open("python.txt", "w")  # noqa: SIM115
buffered.write("from Python\n")
atexit.register(print, "atexit")


def harm():
    print("harm")  # @harm


def stubborn():
    for _ in range(2):
        try:
            harm()
        except KeyboardInterrupt:
            print("again")


def deaf():
    signal.signal(signal.SIGINT, lambda *_: print("no"))
    sleep()


def ignoring():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    spin()


def thread():
    threading.Thread(target=harm).start()
    sleep()


def daemon():
    subprocess.run(["sh", "-c", "setsid sleep 1000 >/dev/null 2>&1 & echo $! > daemon.txt"])
    sleep()


def sleep():
    print("ready")
    while True:
        time.sleep(1000)


def spin():
    print("ready")
    while True:
        pass


def native():
    ctypes.PyDLL(library).buffer_text(b"c.txt")


def in_child():
    child = subprocess.Popen([sys.executable, __file__, library, way.removeprefix("child_")])
    try:
        child.wait()
    finally:
        child.wait()


child_harm = child_native = in_child

try:
    globals()[way]()
finally:
    print("finally")  # @finally
