import sys
import threading


def bystander():
    def spin():
        started.set()
        while not done:  # @spin
            turns = 1  # noqa: F841  # @turn
        started.clear()  # A step from the loop's last test ends here.

    started, done = threading.Event(), []
    threading.Thread(target=spin, name="spinner").start()
    started.wait()
    done.append(True)  # @bystander


globals()[sys.argv[1]]()
