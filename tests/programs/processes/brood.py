"""Starts children in the way that the first argument names. The second is the path of libbrood.so."""

import ctypes
import os
import signal
import subprocess
import sys


def work(turn):
    return turn * 2  # @work


def fork(action):
    if (pid := os.fork()) == 0:
        action()
        os._exit(0)
    return pid


def native(how):
    print("status", ctypes.CDLL(sys.argv[2]).fork_and_wait(int(how)))


def handler():
    ctypes.CDLL(sys.argv[2]).add_handler()
    print("status", os.waitpid(fork(lambda: work(1)), 0)[1])


def quiet():
    def busy():
        import threading

        ctypes.CDLL("libm.so.6")
        thread = threading.Thread(target=subprocess.run, args=[["true"]])
        thread.start()
        thread.join()
        os.waitpid(fork(os.getpid), 0)

    statuses = [os.waitpid(fork(action), 0)[1] for action in [os.getpid] * 20 + [busy]]
    print("status", sum(statuses) + subprocess.call([sys.executable, "-c", "import json"]))


def turns():
    print("status", os.waitpid(fork(lambda: [work(turn) for turn in range(5)]), 0)[1])


def late_library():
    def load():
        os.write(1, b"status %d\n" % ctypes.CDLL(sys.argv[2]).fork_and_wait(0))

    os.waitpid(fork(load), 0)


def waiting(gate, count):
    def wait():
        os.write(1, b"waiting\n")
        os.read(fd, 1)  # @wait
        work(7)

    fd = os.open(gate, os.O_RDONLY)
    pids = [fork(wait) for _ in range(int(count))]
    print("status", sum(os.waitpid(pid, 0)[1] for pid in pids))


def suspended():
    pid = fork(lambda: os.kill(os.getpid(), signal.SIGSTOP))
    status = os.waitpid(pid, os.WUNTRACED)[1]
    os.kill(pid, signal.SIGCONT)
    print("status", os.WIFSTOPPED(status), os.waitpid(pid, 0)[1])


def replaced():
    pid = fork(lambda: os.execvp("grep", ["grep", "TracerPid", "/proc/self/status"]))
    os.waitpid(pid, 0)


def abandoned():
    subprocess.Popen([sys.executable, __file__, "turns", ""])
    os._exit(0)


globals()[sys.argv[1]](*sys.argv[3:])
