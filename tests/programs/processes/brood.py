"""Starts children in the way that the first argument names. The second is the path of libbrood.so."""

import _thread
import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path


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


def waiting_with_library(gate, count):
    ctypes.CDLL(sys.argv[2])
    waiting(gate, count)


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


def suspended_for_long(gate):
    def child():
        os.kill(os.getpid(), signal.SIGSTOP)
        work(7)

    pid = fork(child)
    os.waitpid(pid, os.WUNTRACED)
    print("suspended", flush=True)
    os.read(os.open(gate, os.O_RDONLY), 1)
    print("continued", bool(os.waitpid(pid, os.WNOHANG | os.WCONTINUED)[0]), flush=True)
    os.kill(pid, signal.SIGCONT)
    print("status", os.waitpid(pid, 0)[1])


def blocked(how):
    """Only a signal's handler ends the wait."""
    signal.signal(signal.SIGUSR1, lambda *_: os._exit(7))
    wait = signal.pause if how == "pause" else lambda: os.read(os.pipe()[0], 1)
    os.write(1, b"blocked\n")
    wait()


def orphan_blocked(how):
    pid = fork(lambda: blocked(how))
    # These are the numbers of `read` and `pause`.
    # The numbers of read, and of the call that `pause` makes.
    waits = ("63", "73") if os.uname().machine == "aarch64" else ("0", "34")
    while Path(f"/proc/{pid}/syscall").read_text().split()[0] not in waits:
        os.sched_yield()


def closed(how):
    def child():
        if how == "setuid":
            os.setuid(os.getuid() or 65534)
        else:
            ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
        work(7)

    # Neither of these needs a session.
    os.waitpid(fork(lambda: os.setreuid(-1, os.getuid())), 0)
    subprocess.run(["true"], user=os.getuid() or 65534, cwd="/", check=True)
    print("status", os.waitpid(fork(child), 0)[1])


def from_threads():
    """Children end while other threads fork, and so are halted or stand at a breakpoint."""
    import threading
    import warnings

    def fork_and_wait():
        statuses.append(os.waitpid(fork(os.getpid), 0)[1])

    warnings.simplefilter("ignore")
    statuses, threads = [], [threading.Thread(target=fork_and_wait) for _ in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print("status", *statuses)


def killed():
    def breed():
        os.write(ready, b"x")
        while True:
            _thread.start_new_thread(int, ())

    (heard, ready), statuses = os.pipe(), set()
    for turn in range(60):
        pid = fork(breed)
        os.read(heard, 1)
        sum(range(1000 * turn))
        os.kill(pid, signal.SIGKILL)
        statuses.add(os.waitpid(pid, 0)[1])
    print("status", *statuses)


def replaced():
    pid = fork(lambda: os.execvp("grep", ["grep", "TracerPid", "/proc/self/status"]))
    os.waitpid(pid, 0)


def abandoned():
    subprocess.Popen([sys.executable, __file__, "turns", ""])
    os._exit(0)


globals()[sys.argv[1]](*sys.argv[3:])
