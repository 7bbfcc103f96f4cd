import ctypes
import importlib
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path


def collatz(number):
    steps = 0
    while number != 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


def compute():
    return max(collatz(number) for number in range(1, 50_000))


def call_native():
    for index in range(1_000_000):
        small.negate(index)


def import_torch():
    return importlib.import_module("torch")


def fork():
    for _ in range(size):
        if (pid := os.fork()) == 0:
            os._exit(0)
        os.waitpid(pid, 0)


def start_workers():
    """Ends when all are running. They live on, for the benchmark to weigh."""
    context = multiprocessing.get_context("fork")
    started, never = context.Semaphore(0), context.Event()
    for _ in range(size):
        context.Process(target=lambda: (started.release(), never.wait()), daemon=True).start()
    for _ in range(size):
        started.acquire()


def start_threads():
    for _ in range(size):
        thread = threading.Thread(target=int)
        thread.start()
        thread.join()


def load(numbers):
    for number in numbers:
        ctypes.CDLL(f"{sys.argv[3]}/{number}.so")


def after():
    return None  # @after


case, size = sys.argv[1], int(sys.argv[2])
if case != "torch":
    import small
if case == "loads":
    load(range(20, 20 + size))
works = {"python": compute, "calls": call_native, "torch": import_torch, "forks": fork}
works |= {"workers": start_workers, "threads": start_threads, "loads": lambda: load(range(20))}
start = time.perf_counter()
result = works[case]()
Path("seconds.txt").write_text(str(time.perf_counter() - start))
after()
if case == "torch":
    result.rand(3)
else:
    small.add(1, 2)
