"""Programs that hang, or only seem to. The first argument names one."""

import ctypes
import gc
import os
import select
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


def native(keeps_gil=False):
    return (ctypes.PyDLL if keeps_gil else ctypes.CDLL)(os.environ["STUCK_LIBRARY"])


def start(target, *arguments, name="worker"):
    thread = threading.Thread(target=target, args=arguments, name=name)
    thread.start()
    return thread


def rest():
    os.read(0, 1)  # @rest


# Hangs


def mutexes():
    start(native().backwards)
    native().forwards()  # @forwards


def take_both(one, other, meeting):
    with one:
        meeting.wait()
        with other:  # @other
            pass


def python_locks(make=threading.Lock):
    one, other, meeting = make(), make(), threading.Barrier(2)
    start(take_both, other, one, meeting)
    take_both(one, other, meeting)


def acquired_locks():
    one, other, meeting = threading.Lock(), threading.Lock(), threading.Barrier(2)

    def take(one, other):
        one.acquire()
        meeting.wait()
        other.acquire()

    start(take, other, one)
    take(one, other)


def task_waits_for_task():
    executor = ThreadPoolExecutor(1)
    executor.submit(lambda: executor.submit(int).result()).result()


def recursive_locks():
    python_locks(threading.RLock)


def lock_twice():
    guard = threading.Lock()
    with guard:
        guard.acquire()


def join_under_lock():
    lock = threading.Lock()
    with lock:
        start(lambda: lock.acquire()).join()


def exit_under_lock():
    lock = threading.RLock()
    lock.acquire()
    start(lambda: lock.acquire())


def join_with_gil():
    native(keeps_gil=True).join_with_gil()


def spin_with_gil():
    native(keeps_gil=True).spin_with_gil()


def poll_with_gil():
    native(keeps_gil=True).poll_with_gil()


def wait_with_gil():
    native(keeps_gil=True).wait_with_gil()


def shared_connection():
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    inside = threading.Event()

    def slow(value):
        inside.set()
        time.sleep(0.01)
        return value

    def query():
        while True:
            connection.execute("select slow(1)").fetchall()

    connection.create_function("slow", 1, slow)
    start(query)
    while inside.wait():
        connection.execute("select ?", (1,)).fetchall()


def in_child(function):
    if os.fork() == 0:
        function()
    os.wait()


def openmp_after_fork():
    native().parallel_sum()
    in_child(native().parallel_sum)


def spin_in_child():
    in_child(native(keeps_gil=True).spin_with_gil)


def mutex_across_fork():
    start(native().lock_first).join()
    in_child(native().lock_first)


def by_rank():
    lock_twice() if os.environ["SLURM_PROCID"] == "2" else time.sleep(1000)


# No hangs


def compute_with_gil():
    native(keeps_gil=True).compute_with_gil()


def add_with_gil():
    native(keeps_gil=True).add_with_gil()


def count_naps_with_gil():
    native(keeps_gil=True).count_naps_with_gil()


def openmp_in_child():
    in_child(lambda: (native().parallel_sum(), rest()))


def python_loop():
    def count():
        for _ in range(10**12):
            pass

    start(count)
    count()


def idle():
    start(threading.Event().wait)
    threading.Event().wait()


def slow_holder():
    lock = threading.Lock()
    with lock:
        start(lambda: lock.acquire())
        rest()


def locks_with_timeout():
    one, other, meeting = threading.Lock(), threading.Lock(), threading.Barrier(2)

    def take(one, other):
        with one:
            meeting.wait()
            other.acquire(timeout=1000)

    start(take, other, one)
    take(one, other)


def after_with():
    lock = threading.Lock()
    with lock:
        pass
    start(lambda: lock.acquire(), name="taker").join()
    start(rest)
    lock.acquire()


def pool():
    answer, label = 42, "\x1b[31m"  # noqa: F841
    with ThreadPoolExecutor(4) as executor:
        meeting = threading.Barrier(4)
        list(executor.map(lambda _: meeting.wait(), range(4)))
        rest()


def collecting():
    class Slow:
        def __del__(self):
            rest()

    cycle = Slow()
    cycle.itself = cycle
    del cycle
    gc.collect()


def family():
    for number in range(4):
        if os.fork() == 0:
            time.sleep(1000) if number == 2 else rest()  # @child
    os.wait()


def launch_ranks():
    for rank in "0123":
        subprocess.run([sys.executable, "-c", "1 / 0"], env={**os.environ, "OMPI_COMM_WORLD_RANK": rank})


def child_in_shell():
    subprocess.run(["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, "rest"])


def churn():
    """Starts threads and processes without end, and says how many of its signals to itself were lost."""
    sent, got = 0, []
    signal.signal(signal.SIGUSR1, lambda *_: got.append(1))
    while not select.select([0], [], [], 0)[0]:
        start(sum, range(1000)).join()
        subprocess.run(["true"], check=True)
        for _ in range(1000):
            signal.raise_signal(signal.SIGUSR1)
            sent += 1
    print(sent - len(got))


def polling():
    print(native().count_interruptions(int(sys.argv[2]), int(sys.argv[3])))


def graceful():
    def leave(number, frame):
        time.sleep(0.3)
        print("saved after", signal.Signals(number).name)
        sys.exit(7)

    signal.signal(signal.SIGTERM, leave)
    signal.signal(signal.SIGHUP, leave)
    print("ready", flush=True)
    rest()


# Crashes


def third_time():
    with open(sys.argv[2], "a") as tally:
        tally.write("x")
    if os.path.getsize(sys.argv[2]) == 3:
        null_table()


def without_gil():
    native(keeps_gil=True).allocate_without_gil()


def without_gil_through_ctypes():
    ctypes.CDLL(None).PyErr_SetString(ctypes.py_object(ValueError), b"no GIL")


def late_caller():
    class Last:
        def __del__(self, release=native(keeps_gil=True).release_late_caller):  # noqa: B008
            release()

    native(keeps_gil=True).start_late_caller()
    sys.last = Last()


def freed():
    victim = [float(len(sys.argv))]
    crash = native().use_null_table
    native(keeps_gil=True).drop_reference(ctypes.c_void_p(id(victim)))
    crash()


def freed_in_native_code():
    native(keeps_gil=True).use_after_free()


def orphan():
    import shapes

    shapes.Polygon().ring().area()


def in_binding():
    native().crash_in_binding()


def null_table():
    native().use_null_table()


globals()[sys.argv[1]]()
